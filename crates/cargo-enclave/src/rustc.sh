#!/bin/sh
# Cargo runs the compiler through this, so that an image does not depend on where its sources lie.
compiler=$1
shift
# Cargo only asks the compiler about itself.
[ -n "$CARGO_MANIFEST_DIR" ] && [ -n "$CARGO_CRATE_NAME" ] || exec "$compiler" "$@"

package=$CARGO_PKG_NAME-$CARGO_PKG_VERSION
for argument; do
    shift
    # Cargo hashes a package's path into this, and symbol names, their order and type ids follow from it.
    case $argument in metadata=*) argument=metadata=$package ;; esac
    set -- "$@" "$argument"
done
# Its fallback to /dev/urandom needs functions that an enclave lacks.
case $package in getrandom-0.2.*) set -- "$@" --cfg 'feature="linux_disable_fallback"' ;; esac
# Panics name their files. Of two prefixes that match, the later one counts.
exec "$compiler" "$@" "--remap-path-prefix=$CARGO_MANIFEST_DIR=$package" \
    ${OUT_DIR:+"--remap-path-prefix=$OUT_DIR=$package/out"}
