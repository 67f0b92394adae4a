#!/bin/bash
# init.sh ROOT IMAGES NUMBER is PID 1 of a node, in namespaces of its own.
set -euo pipefail
[ $$ = 1 ] && [ ! -w /proc/sys/vm/overcommit_memory ] || { echo "not in the tier" >&2; exit 1; }
root=$1 images=$2 number=$3

until ip link show eth0 &> /dev/null; do sleep 0.1; done
hostname "node-$number"
ip link set lo up
ip address add "10.200.0.1$number/24" dev eth0
ip link set eth0 up
ip route add default via 10.200.0.1
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables

mount --bind "$root" "$root"
cd "$root"
mkdir -p images old etc/cni/net.d opt/containerd
mount --bind -o ro "$images" images
mount --rbind /sys sys
mount -t proc proc proc
mount --bind proc/sys proc/sys
mount --bind proc/sys/net proc/sys/net
mount -o remount,bind,ro proc/sys
mount -t tmpfs tmpfs run
# The kubelet sets these for the whole machine unless they have its values. It sees plain files.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p run)
  echo "${setting#*=}" > "$file"
  mount --bind -o ro "$file" "proc/sys/${setting%=*}"
done
ln -s null dev/kmsg
tr -d - < /proc/sys/kernel/random/uuid > etc/machine-id
sed "s/NUMBER/$number/" etc/pods.conflist > etc/cni/net.d/pods.conflist

if [ "$READ_ONLY" ]; then
  mkdir data
  for folder in var tmp data; do mount --bind $folder $folder; done
  mount -o remount,bind,ro "$root"
fi
pivot_root . old
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
hash -r
umount --lazy /old
mount --make-rshared /

# Services need these, and their errors name what the kernel lacks.
iptables -t nat -N probe
iptables -t nat -A probe -m comment --comment probe -m conntrack --ctstate NEW -j MASQUERADE

containerd --config /etc/containerd.toml &> /var/log/containerd.log &
until ctr version &> /dev/null; do kill -0 $! || { tail /var/log/containerd.log; exit 1; }; done
for archive in /images/*.tar; do ctr -n k8s.io images import "$archive"; done
kube-proxy --kubeconfig /etc/proxy.kubeconfig --cluster-cidr 10.244.0.0/16 \
  --conntrack-max-per-core 0 &> /var/log/kube-proxy.log &
while true; do
  kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubelet.kubeconfig \
    --node-ip "10.200.0.1$number" &>> /var/log/kubelet.log || true
  [ -e /run/kubelet.stopped ] || { tail /var/log/kubelet.log; exit 1; }
  while [ -e /run/kubelet.stopped ]; do sleep 0.1; done
done
