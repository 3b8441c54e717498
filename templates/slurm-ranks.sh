# Runs on each node of a job, and tells torchrun where the ranks meet: sh -c SCRIPT NAME COMMAND...
first=$(printf %s "$SLURM_STEP_NODELIST" | sed -E 's/\[([0-9]+)[^]]*\]/\1/g; s/,.*//')
# A node's name in Slurm need not be its address. Under Pyxis this runs in the image, which has no scontrol.
address=$(scontrol show node "$first" 2>/dev/null | sed -n 's/.*NodeAddr=\([^ ]*\).*/\1/p')
export MASTER_ADDR="${address:-$first}"
# Jobs that share a node must not share a port.
export MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export PET_MASTER_ADDR="$MASTER_ADDR" PET_MASTER_PORT="$MASTER_PORT"
export PET_NNODES="$SLURM_STEP_NUM_NODES" PET_NODE_RANK="$SLURM_NODEID"
[ "$SLURM_STEP_NUM_NODES" = 1 ] && exec "$@"

# srun gives the highest of the ranks' exit codes. A rank that is stopped because another has failed
# ends with 1, so that its 143 does not hide the cause.
trap 'exit 1' TERM
"$@"
exit $?
