# An image as mpi-operator expects it: MPI, and an SSH that accepts keys from a Secret's volume.
FROM docker.io/library/python:3.11-slim
RUN mkdir -p /var/cache/apt/archives/partial /var/lib/apt/lists/partial /run/sshd \
    && apt-get update \
    && apt-get install -y --no-install-recommends openmpi-bin openssh-client openssh-server \
    && printf 'StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n' >/etc/ssh/ssh_config.d/mpi.conf \
    && echo 'StrictModes no' >/etc/ssh/sshd_config.d/mpi.conf
ENV OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
