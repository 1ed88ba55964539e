# shellcheck shell=bash
# Sourced after common.sh: the release that this version updates, as git's history has it.

released_version=0.1.0
released_commit=f9d1ab62c5b026cf5e8644c4f09548585da1d7b6

# False in an unpacked archive, and in a shallow clone.
has_release() {
	git -C "${root:?}" cat-file -e "$released_commit^{tree}" 2>/dev/null
}

list_released_tests() {
	git -C "$root" ls-tree --name-only "$released_commit" sql/ test/specs/
}

# Usage: unpack_release NEW_DIR
unpack_release() {
	mkdir "$1"
	git -C "$root" archive "$released_commit" | tar -C "$1" -x
}

# Usage: stage_release NEW_DIR
# Like "stage", with the release's own library. Its objects are kept under build/.
stage_release() {
	local cache=$root/build/released-$released_version

	unpack_release "$1" && mkdir -p "$cache" && ln -s "$cache" "$1/build" &&
		BUILD_NAME='' COPT=-O0 "$1/test/scripts/stage" "$1/install"
}
