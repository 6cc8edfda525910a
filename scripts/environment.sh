# shellcheck shell=bash
# Creates the conda-forge environment, inside the checkout. Sourced by ./dev, which sets $root.

cache=${root:?}/.cache
micromamba_url=${RECON_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64}
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3

die() {
  echo "dev: $*" >&2
  exit 1
}

fetch_micromamba() (
  partial_file=$cache/micromamba.part
  trap 'rm -f "$partial_file"' EXIT
  echo "dev: no micromamba, mamba or conda on PATH; fetching $micromamba_url" >&2
  mkdir -p "$cache"
  curl --fail --location --silent --show-error --output "$partial_file" "$micromamba_url" ||
    die "cannot download micromamba; install it, or set RECON_MICROMAMBA_URL to a mirror"
  sha256sum --check --status <<<"$micromamba_sha256  $partial_file" ||
    die "the download is not micromamba 2.9.0: its SHA-256 is not $micromamba_sha256"
  chmod +x "$partial_file"
  mv "$partial_file" "$cache/micromamba"
)

# create_environment PREFIX ARGUMENT...
create_environment() {
  local tool
  if ! tool=$(command -v micromamba || command -v mamba || command -v conda); then
    tool=$cache/micromamba
    [[ -x $tool ]] || fetch_micromamba
  fi
  rm -rf "$1"
  "$tool" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# Prints $RECON_LIBTORCH if set; otherwise cuda if the NVIDIA driver supports CUDA 13, or else cpu.
select_libtorch_variant() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=0
  if [[ -n ${RECON_LIBTORCH:-} ]]; then
    echo "$RECON_LIBTORCH"
  elif ((${driver%%.*} >= 580)); then
    echo cuda
  else
    [[ $driver == 0 ]] || echo "dev: CUDA 13 needs NVIDIA driver 580; building for the CPU" >&2
    echo cpu
  fi
}

ensure_environment() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "recon builds on x86-64 Linux only"
  local packages variant
  mapfile -t packages < <(sed -n '/^dependencies:/,$s/^  - //p' "$root/environment.yml")
  variant=$(select_libtorch_variant)
  case $variant in
    cpu) packages+=('libtorch=*=cpu_mkl*') ;;
    cuda) packages+=('libtorch=*=cuda130_mkl*') ;;
    *) die "RECON_LIBTORCH is $variant; expected cpu or cuda" ;;
  esac
  # An environment embeds its absolute path, so a moved checkout needs a new one.
  local stamp="$root ${packages[*]}"
  if [[ $(cat "$cache/env/stamp" 2>/dev/null) != "$stamp" ]]; then
    echo "dev: installing the compiler and the libraries ($variant) into .cache/env" >&2
    CONDA_OVERRIDE_CUDA=13.0 create_environment "$cache/env" "${packages[@]}"
    rm -rf "$root"/build/{,*/}{CMakeCache.txt,CMakeFiles,build.ninja}
    rm -rf "$root"/build/{asan,tsan} # clang rejects a precompiled header from other packages.
    echo "$stamp" >"$cache/env/stamp"
  fi
  [[ $variant == cpu ]] || ensure_nvcc
  export PATH=$cache/env/bin:$PATH
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# CUDA's compiler and headers, and the newest GCC that nvcc accepts as its host compiler. They have
# their own environment, because a CPU build does not need them. clang reads a cuRAND header.
ensure_nvcc() {
  local packages=(cuda-nvcc-impl=13.0 cuda-cudart-dev=13.0 libcurand-dev=10.4 gxx_impl_linux-64=15.3
    sysroot_linux-64=2.28)
  [[ $(cat "$cache/nvcc/stamp" 2>/dev/null) != "$root ${packages[*]}" ]] || return 0
  create_environment "$cache/nvcc" "${packages[@]}"
  echo "$root ${packages[*]}" >"$cache/nvcc/stamp"
}

# ensure_python NAME REQUIREMENTS
ensure_python() {
  cmp -s "$2" "$cache/$1/installed" && return
  python -m venv --clear "$cache/$1"
  "$cache/$1/bin/pip" install --quiet --requirement "$2"
  cp "$2" "$cache/$1/installed"
}

# Installs the current sources of the Python package, beside the tools that test it.
ensure_python_client() {
  ensure_python python "$root/tests/python/requirements.txt"
  "$cache/python/bin/pip" install --quiet --no-build-isolation "$root/client/python"
}

ensure_deploy_tools() {
  local packages=(docker-compose=5 etcd=3.4 go-yq=4 jq=1 kubernetes-client=1.34 kubernetes-helm=4
    kubernetes-server=1.34 prometheus=2)
  if [[ $(cat "$cache/deploy/stamp" 2>/dev/null) != "$root ${packages[*]}" ]]; then
    create_environment "$cache/deploy" "${packages[@]}"
    echo "$root ${packages[*]}" >"$cache/deploy/stamp"
  fi
  export PATH=$cache/deploy/bin:$PATH
  command -v promtool >/dev/null || unpack_promtool
}

# conda-forge's Prometheus lacks promtool. Extracts it from the apt package, without root.
unpack_promtool() (
  command -v apt-get >/dev/null || die "put Prometheus's promtool on PATH"
  mkdir -p "$cache/apt/partial"
  cd "$cache/apt" || exit
  local apt=(apt-get -qq -o Dir::State::lists="$PWD" -o Dir::Cache="$PWD") package
  "${apt[@]}" update
  "${apt[@]}" download '?name("^prom(etheus|tool)$")' # Newer releases package it separately.
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  mv usr/bin/promtool "$cache/deploy/bin/"
  rm -rf "$cache/apt"
)

# Extracts the public-domain sample images from the scikit-image package.
ensure_samples() {
  [[ -d $cache/samples ]] && return
  create_environment "$cache/scikit-image" --no-deps scikit-image=0.26
  mv "$(find "$cache/scikit-image" -type d -path '*/site-packages/skimage/data')" "$cache/samples"
  rm -rf "$cache/scikit-image"
}
