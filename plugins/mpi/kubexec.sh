#!/bin/sh
# Runs a command in a worker: kubexec.sh HOST COMMAND...
set -e

# ssh wants a key that only its user can read, which a volume cannot give to every user.
# Each pod has /dev/shm, even where its root is read-only.
private() {
    draft=$(mktemp /dev/shm/mpi-ssh.XXXXXX)
    cat >"$draft"
    mv "$draft" "/dev/shm/mpi-ssh-$1"
}
private key </etc/mpi-ssh/id_rsa
# The workers show the job's key as their host key.
echo "job $(cat /etc/mpi-ssh/id_rsa.pub)" | private hosts

exec ssh -F /dev/null -p 29522 -i /dev/shm/mpi-ssh-key -o BatchMode=yes -o ConnectTimeout=10 \
    -o HostKeyAlias=job -o UserKnownHostsFile=/dev/shm/mpi-ssh-hosts "$@"
