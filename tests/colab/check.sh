#!/usr/bin/env bash
# Builds a bare runtime with Colab's versions, lets a notebook's first cell install the project into it, and runs the
# smoke profile there, outside the checkout. Usage: check.sh PYTHON_3_13 [FOLDER_TO_KEEP]
set -euo pipefail
project=$(cd "$(dirname "$0")/../.." && pwd)
if [ $# -lt 2 ]; then scratch=$(mktemp -d) && trap 'rm -rf "$scratch"' EXIT; else scratch=$2; fi
"$1" -m venv "$scratch/runtime"
cd "$scratch"
export PATH="$PWD/runtime/bin:$PATH" NORMPROBE_CACHE="$PWD/cache" NORMPROBE_PROGRESS=off
pip install --quiet --requirement "$project/tests/colab/requirements.txt"
pip uninstall --quiet --yes normprobe
versions() { pip list --format freeze | grep -E '^(numpy|pandas|torch|transformers)=='; }
before=$(versions)

NORMPROBE_REPOSITORY="$project" papermill "$project/notebooks/00_data_and_baselines.ipynb" first.ipynb \
    -p profile smoke -p out first --no-progress-bar --log-level ERROR
diff <(echo "$before") <(versions)

normprobe reproduce --profile smoke
normprobe verify figures/smoke --reference first
printf 'id,name\n1,gout\n2,breast tumor\n' > vocabulary.csv
printf 'mention,concept_id\nbreast tumours,2\n' > mentions.csv
normprobe audit mentions.csv --vocabulary vocabulary.csv --out audit --fail-under 1
echo "passed on $(python --version) with" $before
