# Runs on the node, and starts a command in the image: sh -c SCRIPT NAME [--SETTING=VALUE...] -- COMMAND...
# With --job-in it is a user's job, which has the node's network, the user's ids and all the GPUs that it was given.
# Without, it is a validation, which has no network and one GPU.
set -f
name=$0 runtime= image= full_name= gpu= driver= project= workdir= mounts= passed=
newline='
'
while [ "$1" != -- ]; do
  value=${1#*=}
  case $1 in
    --runtime=*) runtime=$value ;;
    --image=*) image=$value ;;
    --full-name=*) full_name=$value ;;
    --gpu=*) gpu=$value ;;
    --driver=*) driver=$value ;;
    --project=*) project=$value ;;
    --job-in=*) workdir=$value ;;
    --mount=*) mounts=$mounts$value$newline ;;
    --pass=*) passed=$value ;;
  esac
  shift
done
shift

fail() {
  echo "envlock: the node ${SLURMD_NODENAME:-} $1" >&2
  exit 125
}

[ "$workdir" ] || echo "ENVLOCK-NODE ${SLURMD_NODENAME:-}"
for candidate in apptainer singularity podman docker; do
  [ -z "$runtime" ] && command -v "$candidate" >/dev/null && runtime=$candidate
done
command -v "${runtime:-apptainer}" >/dev/null || fail "has no ${runtime:-Apptainer, Podman or Docker}"

if [ -d "$project" ]; then
  export ENVLOCK_PROJECT=/run/envlock/project
  mounts=$project:$ENVLOCK_PROJECT:ro
  passed=ENVLOCK_PROJECT
fi

# Docker would mount an empty folder in place of a missing one, and what the job wrote there would be lost.
IFS=$newline
for mount in $mounts; do
  [ -e "${mount%%:*}" ] || fail "has no ${mount%%:*}, which the job mounts: use a folder that the nodes share"
done
unset IFS

case $runtime in apptainer | singularity)
  case $image in /*) ;; *) image=docker://$image ;; esac
  set -- "$image" "$@"
  [ "$mounts" ] && set -- --bind "$(printf %s "$mounts" | tr '\n' , | sed 's/,$//')" "$@"
  [ "$workdir" ] && set -- --pwd "$workdir" "$@"
  [ "$gpu" ] && set -- --nv "$@"

  # Values are passed as they are, and not read as shell code.
  export APPTAINER_NO_EVAL=1 SINGULARITY_NO_EVAL=1
  for variable in $passed ${CUDA_VISIBLE_DEVICES:+CUDA_VISIBLE_DEVICES}; do
    eval "export APPTAINERENV_$variable=\"\$$variable\" SINGULARITYENV_$variable=\"\$$variable\""
  done
  exec "$runtime" exec --cleanenv "$@" ;;
esac

# Podman pulls only a name that starts with its registry.
"$runtime" image inspect "$image" >/dev/null 2>&1 || "$runtime" pull --quiet "$full_name" >&2 || exit 125
[ "$workdir" ] || echo "ENVLOCK-IMAGE $("$runtime" image inspect --format '{{.Id}}' "$image")"

# Slurm may kill the engine's client outright, which would leave the container running. So the container's
# first process watches its input, which ends with the client. It also passes on a request to stop.
watch='
exec 3<&0
"$@" 3<&- &
command=$!
(cat >/dev/null; kill -KILL "$command") <&3 2>/dev/null &
trap "kill -TERM $command; wait $command; exit" TERM
wait "$command"'
set -- --interactive --entrypoint sh "$image" -c "$watch" sh "$@"

IFS=$newline
for mount in $mounts; do set -- --volume "$mount" "$@"; done
unset IFS
for variable in $passed; do set -- --env "$variable" "$@"; done

security=
[ "$runtime" = docker ] && security=$(docker info --format '{{json .SecurityOptions}}')
[ "$runtime" = podman ] && [ "$(id -u)" != 0 ] && security=name=rootless
case $security in *name=userns*) set -- --userns host "$@" ;; esac

# An engine's containers are outside the job's cgroup, so they are told which GPUs the job was given.
given=${SLURM_STEP_GPUS:-${SLURM_JOB_GPUS:-}}
if [ "$workdir" ]; then
  # Under a rootless engine, root in the container is the user outside it.
  case $security in *name=rootless*) user=0:0 ;; *) user=$(id -u):$(id -g) ;; esac
  set -- --network host --user "$user" --workdir "$workdir" "$@"
  [ -d /dev/infiniband ] && set -- --device /dev/infiniband --ulimit memlock=-1:-1 --cap-add IPC_LOCK "$@"
else
  given=${given%%,*}
  set -- --network none "$@"
fi

if [ -z "$gpu" ]; then
  set -- --env NVIDIA_VISIBLE_DEVICES=void "$@"
elif [ "$driver" ]; then
  for node in $(find /dev -maxdepth 1 -name 'nvidia*' -type c); do set -- --device "$node" "$@"; done
  set -- --volume "$driver:/usr/local/nvidia:ro" --env NVIDIA_VISIBLE_DEVICES=void "$@"
  [ "$given" ] && set -- --env CUDA_DEVICE_ORDER=PCI_BUS_ID --env "CUDA_VISIBLE_DEVICES=$given" "$@"
elif [ "$runtime" = podman ]; then
  for number in $(echo "${given:-all}" | tr , ' '); do set -- --device "nvidia.com/gpu=$number" "$@"; done
elif [ "$given" ]; then
  set -- --gpus "\"device=$given\"" "$@"
else
  set -- --gpus all "$@"
fi

# The client's input is a pipe that never ends while the client lives.
pipe=$(mktemp -u) && mkfifo -m 600 "$pipe" && exec 3<>"$pipe" && rm "$pipe" || fail "cannot make a file in ${TMPDIR:-/tmp}"
name=$name-${SLURM_NODEID:-0}
half_the_memory=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE) / 2))
trap '"$runtime" stop -t 10 "$name" >/dev/null 2>&1; "$runtime" rm --force "$name" >/dev/null 2>&1; exit 143' TERM INT HUP
"$runtime" run --rm --name "$name" --shm-size "$half_the_memory" --security-opt label=disable "$@" <&3 &
wait $!
