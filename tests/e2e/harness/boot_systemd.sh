#!/bin/sh
# boot_systemd.sh CGROUP STAGE TOP: runs systemd as pid 1 of private namespaces, in the cgroup CGROUP.
# Its root is a tmpfs on TOP, with an overlay of the host's /usr and a copy of STAGE. The host is not written to.
set -eu
cgroup=$1 stage=$2 top=$3
if [ $$ != 1 ]; then
  echo $$ >"$cgroup/cgroup.procs"
  exec unshare --pid --mount --cgroup --net --uts --ipc --fork --kill-child "$0" "$@"
fi

mount -t tmpfs -o mode=755 tmpfs "$top"
cd "$top"
mkdir -p usr .upper .work proc sys dev/shm run var/log var/tmp root .old
mkdir -m 1777 tmp
mount -t overlay -o "lowerdir=/usr,upperdir=$top/.upper,workdir=$top/.work" overlay usr
# None of the host's units may start, nor its policy on services apply.
mount -t tmpfs -o mode=755 tmpfs usr/lib/systemd/system
rm -f usr/sbin/policy-rc.d
for link in bin sbin lib lib64; do ln -s "usr/$link" "$link"; done
cp -a "$stage/." .
chmod 755 .
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
  cp -a "/dev/$device" dev
done
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
pivot_root . .old
umount --lazy /.old
mount --make-rshared /
ip link set lo up
exec env -i container=test SYSTEMD_UNIT_PATH=/etc/systemd/system:/usr/lib/systemd/system \
  SYSTEMD_GENERATOR_PATH=/nonexistent /lib/systemd/systemd --unit=test.target
