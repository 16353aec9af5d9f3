#!/usr/bin/env bash
# Tests the camera source against the kernel's own V4L2 test driver, vivid, in an emulated machine.
# It takes a few minutes, so it is not part of CI. On x86-64 Debian:
#
#   apt-get install qemu-system-x86 busybox-static cpio kmod
#   tests/rigs/v4l2.sh .venv/bin/python
#
# The guest sees this machine's files, read-only, and has no network.
set -euo pipefail
python=$(cd "$(dirname "${1:?name a Python that has streamer installed}")" && pwd)/$(basename "$1")
check=$(realpath "$(dirname "$0")/v4l2_guest.py")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

package=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: //p')
version=${package#linux-image-}
apt-get download -qq "$package" 2>/dev/null
dpkg-deb --extract ./*.deb kernel
depmod --basedir kernel "$version"

mkdir -p initrd/{bin,dev,host,modules,proc,sys}
cp /bin/busybox initrd/bin
{
  echo '#!/bin/busybox sh'
  echo '/bin/busybox --install -s /bin'
  echo 'mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev'
  modprobe --dirname kernel --set-version "$version" --show-depends --all virtio_pci 9pnet_virtio 9p vivid |
    while read -r _ file _; do
      name=$(basename "$file")
      [ ! -e "initrd/modules/$name" ] || continue
      cp "$file" initrd/modules
      [ "$name" != vivid.ko ] || name="$name n_devs=1 node_types=0x1 num_inputs=1 input_types=0"
      echo "insmod /modules/$name"
    done
  echo 'mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host'
  echo 'for each in dev proc sys; do mount --bind /$each /host/$each; done'
  echo 'mount -t tmpfs run /host/run'
  echo "HOME=/run TMPDIR=/run chroot /host '$python' -B '$check' && echo 'V4L2 rig: passed'"
  echo 'poweroff -f'
} >initrd/init
chmod +x initrd/init
(cd initrd && find . | cpio --create --format newc --quiet) >initrd.cpio

timeout 900 qemu-system-x86_64 -accel tcg -cpu max -m 1024 -nographic -no-reboot -nic none \
  -kernel "kernel/boot/vmlinuz-$version" -initrd initrd.cpio -append 'console=ttyS0 quiet panic=-1' \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null |
  tee console.log
grep -q 'V4L2 rig: passed' console.log
