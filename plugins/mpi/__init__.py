"""What lets a launcher's `mpirun` start processes in other pods, for any kind of job."""
