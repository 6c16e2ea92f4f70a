# Source this to put on PATH a Python that has the SDKs, the frameworks, ruff and mypy.
venv=$PWD/target/ci/frameworks
python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --no-deps --no-compile --requirement tests/frameworks/requirements.txt
export PATH=$venv/bin:$PATH
