# Source this to put the `evalkit` command on PATH. It is the one that the end-to-end tests run:
# any other choice of packages or features would compile the library once more.
cargo test --quiet --workspace --all-features --test e2e --no-run
mkdir -p target/ci/bin
cp "${CARGO_TARGET_DIR:-target}/debug/fixture-cli" target/ci/bin/evalkit
export PATH=$PWD/target/ci/bin:$PATH
