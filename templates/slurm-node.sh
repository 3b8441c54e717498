# Runs on the node: sh -c SCRIPT NAME RUNTIME IMAGE FULL_NAME GPU DRIVER_DIR PROJECT COMMAND...
name=$0 runtime=$1 image=$2 full_name=$3 gpu=$4 driver=$5 project=$6 inside=/run/envlock/project
shift 6
echo "ENVLOCK-NODE ${SLURMD_NODENAME:-}"
[ -d "$project" ] || project=
for candidate in apptainer singularity podman docker; do
  [ -z "$runtime" ] && command -v "$candidate" >/dev/null && runtime=$candidate
done
command -v "${runtime:-apptainer}" >/dev/null || { echo "the node has no ${runtime:-Apptainer, Podman or Docker}"; exit 125; }

case $runtime in apptainer | singularity)
  case $image in /*) ;; *) image=docker://$image ;; esac
  set -- "$image" "$@"
  [ "$project" ] && set -- --bind "$project:$inside:ro" --env "ENVLOCK_PROJECT=$inside" "$@"
  [ "${CUDA_VISIBLE_DEVICES:-}" ] &&
    export APPTAINERENV_CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES" SINGULARITYENV_CUDA_VISIBLE_DEVICES="$CUDA_VISIBLE_DEVICES"
  [ "$gpu" ] && set -- --nv "$@"
  exec "$runtime" exec --cleanenv "$@" ;;
esac

# Podman pulls only a name that starts with its registry.
"$runtime" image inspect "$image" >/dev/null 2>&1 || "$runtime" pull --quiet "$full_name" || exit 125
echo "ENVLOCK-IMAGE $("$runtime" image inspect --format '{{.Id}}' "$image")"
program=$1
shift
set -- --entrypoint "$program" "$image" "$@"
[ "$project" ] && set -- --volume "$project:$inside:ro" --env "ENVLOCK_PROJECT=$inside" "$@"
# An engine's containers are outside the job's cgroup, so they are told which GPU the job was given.
given=${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS:-}}
given=${given%%,*}
if [ -z "$gpu" ]; then
  set -- --env NVIDIA_VISIBLE_DEVICES=void "$@"
elif [ "$driver" ]; then
  for node in /dev/nvidia*; do [ -c "$node" ] && set -- --device "$node" "$@"; done
  set -- --volume "$driver:/usr/local/nvidia:ro" --env CUDA_DEVICE_ORDER=PCI_BUS_ID --env "CUDA_VISIBLE_DEVICES=${given:-0}" "$@"
elif [ "$runtime" = podman ]; then
  set -- --device "nvidia.com/gpu=${given:-all}" "$@"
else
  set -- --gpus "${given:+device=}${given:-all}" "$@"
fi
trap '"$runtime" rm --force "$name" >/dev/null 2>&1; exit 143' TERM INT HUP
"$runtime" run --rm --name "$name" --network none --shm-size 1g --security-opt label=disable "$@" &
wait $!
