"""Running a command in an image on a cluster, through Slurm or Kubernetes."""
