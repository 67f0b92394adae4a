#!/bin/sh
# Lets the job's launcher in. A command given as arguments runs meanwhile.
set -e
# The first process of a container gets only the signals that it handles.
trap 'exit 143' TERM

give_up() {
    echo "$1" | tee /dev/termination-log >&2
    exit 1
}
sshd=$(command -v sshd || echo /usr/sbin/sshd)
[ -x "$sshd" ] || give_up "an MPI worker needs sshd, and this image has none"
if [ "$(id -u)" = 0 ] && grep -qs deny /proc/self/setgroups; then
    give_up "sshd cannot run as root on this node: give all of the job's pods a runAsUser"
fi

own=$(mktemp -d /dev/shm/mpi-sshd.XXXXXX)
(umask 077 && cat /etc/mpi-ssh/id_rsa >"$own/key")
# A login would have neither the container's variables nor its working directory.
{
    export -p
    echo 'cd "$PWD" && exec sh -c "$SSH_ORIGINAL_COMMAND"'
} >"$own/login"
cat >"$own/config" <<END
Port 29522
HostKey $own/key
PidFile none
AuthorizedKeysFile /etc/mpi-ssh/authorized_keys
AuthenticationMethods publickey
StrictModes no
LogLevel ERROR
ForceCommand sh $own/login
END
# Where Debian's sshd confines itself when run by root.
mkdir -p /run/sshd 2>/dev/null || true

if [ $# -eq 0 ]; then
    exec "$sshd" -D -e -f "$own/config"
fi
"$sshd" -e -f "$own/config"
exec "$@"
