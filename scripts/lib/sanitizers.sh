# shellcheck shell=bash
# The builds under sanitizers. The caller has sourced setup.sh.

# llvm-19 has the program that puts names and lines into the sanitizers' reports.
# shellcheck disable=SC2034
sanitizer_packages=(catch2 clang-19 libclang-rt-19-dev lld-19 llvm-19)

# Builds a preset's product, and the targets that are named after it.
build_sanitized() {
    configure "$1"
    quietly cmake --build --preset "$1" --parallel "$(compiler_count)" --target all "${@:2}"
}
