#!/bin/bash
# Usage: make-machine.sh ARCHITECTURE KERNEL DIRECTORY [PACKAGE...]
# Makes a Debian system with systemd and the packages, from this machine's apt sources. DIRECTORY
# gets it as tree/ and as disk.img, with its kernel and an initramfs. It takes root. KERNEL is
# as in the package linux-image-KERNEL.
set -euo pipefail

architecture=$1
kernel=$2
machine=$3
tree=$machine/tree
packages=("${@:4}" busybox-static erofs-utils kmod passwd procps systemd-sysv)
here=$(dirname "$(readlink -f "$0")")
PATH=$PATH:/usr/sbin

# The next two are mmdebstrap's hooks, and take the tree first.
merge_usr() {
	local directory

	for directory in bin lib lib64 sbin; do
		mkdir -p "$1/usr/$directory"
		ln -s "usr/$directory" "$1/$directory"
	done
}

# Installing it would build a large initramfs, for this machine's hardware.
unpack_kernel() {
	local image

	export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG
	image=$(apt-cache depends "linux-image-$2" | sed -n 's/^ *Depends: //p')
	cd "$1/tmp"
	apt-get -o APT::Sandbox::User=root download "$image"
	dpkg-deb --fsys-tarfile "$image"_*.deb |
		tar --extract --keep-directory-symlink --directory="$1"
	rm "$image"_*.deb
	depmod --basedir "$1" "${image#linux-image-}"
}

# shellcheck disable=SC2016 # apt and mmdebstrap expand these.
bootstrap() {
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' | sort -u |
		HOOKS=$(declare -f merge_usr unpack_kernel) mmdebstrap "$@" \
			--architectures="$architecture" "${packages[@]/#/--include=}" \
			--setup-hook='bash -ec "$HOOKS; merge_usr \"\$@\"" - "$1"' \
			--extract-hook='bash -ec "$HOOKS; unpack_kernel \"\$@\"" - "$1" '"$kernel" \
			'' "$tree" -
}

# Its programs cannot run here, so this does what the tests need of the packages' scripts.
bootstrap_foreign() {
	local link

	bootstrap --variant=extract --include='?essential' --skip=check/qemu
	cp "$tree/usr/share/base-passwd/passwd.master" "$tree/etc/passwd"
	cp "$tree/usr/share/base-passwd/group.master" "$tree/etc/group"
	cp "$tree/usr/share/libc-bin/nsswitch.conf" "$tree/etc"
	mkdir -p "$tree/opt"
	rmdir "$tree/var/run"
	ln -s ../run "$tree/var/run"
	# So that the cross compiler stays inside the tree.
	find "$tree/usr/lib" -name '*.so' -lname '/*' | while read -r link; do
		ln -sfr "$tree$(readlink "$link")" "$link"
	done
}

prepare_for_tests() {
	local unit units=$tree/etc/systemd/system

	mkdir -p "$units/multi-user.target.wants"
	cp "$here/test-shell.service" "$units"
	ln -s ../test-shell.service "$units/multi-user.target.wants"
	systemd-id128 new >"$tree/etc/machine-id"
	# Each would only cost seconds of emulation.
	for unit in getty.target timers.target ldconfig.service systemd-firstboot.service \
		systemd-journal-catalog-update.service systemd-logind.service; do
		ln -sf /dev/null "$units/$unit"
	done
	rm "$tree"/usr/lib/systemd/system-generators/*
}

make_initramfs() {
	local version module name files=$machine/initramfs

	version=$(basename "$tree"/usr/lib/modules/*)
	cp "$tree/boot/vmlinuz-$version" "$machine/kernel"
	mkdir -p "$files"/{dev,root}
	cp "$tree/bin/busybox" "$files"
	{
		echo '#!/busybox sh'
		modprobe --dirname="$tree" --set-version="$version" --config=/dev/null --show-depends \
			--all crc32c_generic virtio_pci virtio_blk virtio_console ext4 |
			awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
			name=$(basename "$module" .xz)
			xz --decompress --stdout --force "$module" >"$files/$name"
			echo "/busybox insmod /$name"
		done
		echo '/busybox mount -t devtmpfs dev /dev'
		echo '/busybox mount -t ext4 /dev/vda /root'
		echo '/busybox mount -t ext4 -o ro /dev/vdb /root/opt'
		echo 'exec /busybox switch_root /root /sbin/init'
	} >"$files/init"
	chmod +x "$files/init"
	(cd "$files" && find . | cpio --quiet --create --format=newc) >"$machine/initramfs.cpio"
	rm -r "$files"
}

rm -rf "$machine"
mkdir -p "$machine"
if [[ $architecture == "$(dpkg --print-architecture)" ]]; then
	bootstrap --variant=essential --dpkgopt=force-unsafe-io
else
	bootstrap_foreign
fi
prepare_for_tests
make_initramfs
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$tree" "$machine/disk.img" 2G
chmod a+r "$machine"/{disk.img,initramfs.cpio,kernel}
