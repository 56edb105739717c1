# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts that source this one use its variables.
# Sourced with $target set to a Rust target: says what the packages and cargo call the things built for it.

OLDEST_GLIBC=2.17
export MACOSX_DEPLOYMENT_TARGET=11.0

case ${target:?} in
  x86_64-unknown-linux-gnu) platform=linux-x64 wheel_tag=manylinux_${OLDEST_GLIBC/./_}_x86_64 ;;
  aarch64-unknown-linux-gnu) platform=linux-arm64 wheel_tag=manylinux_${OLDEST_GLIBC/./_}_aarch64 ;;
  x86_64-unknown-linux-musl) platform=linux-x64-musl wheel_tag=musllinux_1_2_x86_64 ;;
  aarch64-unknown-linux-musl) platform=linux-arm64-musl wheel_tag=musllinux_1_2_aarch64 ;;
  x86_64-apple-darwin) platform=darwin-x64 wheel_tag=macosx_${MACOSX_DEPLOYMENT_TARGET/./_}_x86_64 ;;
  aarch64-apple-darwin) platform=darwin-arm64 wheel_tag=macosx_${MACOSX_DEPLOYMENT_TARGET/./_}_arm64 ;;
  x86_64-pc-windows-msvc) platform=win32-x64 wheel_tag=win_amd64 ;;
  *) fail "There is no release for $target. scripts/release/target.sh lists the targets." ;;
esac

case $platform in
  linux-*) command=weirgate prefix=lib suffix=.so ;;
  darwin-*) command=weirgate prefix=lib suffix=.dylib ;;
  win32-*) command=weirgate.exe prefix='' suffix=.dll ;;
esac
node_library=${prefix}weirgate_node$suffix
python_library=${prefix}weirgate_python$suffix
java_library=${prefix}weirgate_java$suffix
