#!/usr/bin/env bash
# Times a remote op and a 16 MB all-reduce on the workers in TF_CONFIG and on two of Runnel's, in turns and with the
# same client. Run it where TensorFlow's workers are already up, on a private network:
#
#   go build -o runnel ./cmd/runnel && go test -c -o cluster.test ./cluster
#   ../shared/interop/cluster/check --worker reference --client 'cluster/compare.sh ./runnel ./cluster.test'
set -euo pipefail
runnel=$1 benchmarks=$2
measure() {
  RUNNEL_TEST_TF_CONFIG=1 "$benchmarks" -test.run '^$' -test.bench . -test.benchtime 1s |
    sed -n "s/^Benchmark/$1 /p"
}

trap 'kill $(jobs -p)' EXIT
for task in 0 1; do
  "$runnel" worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task "$task" 2>/dev/null &
done
for _ in 1 2 3 4 5; do
  measure tensorflow
  TF_CONFIG='{"cluster": {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}}' measure runnel
done
