#!/usr/bin/env bash
# Times a remote op on the workers in TF_CONFIG, and then that and a 16 MB all-reduce on two of Runnel's, with
# the same client. Run it where TensorFlow's workers are already up, on a private network:
#
#   go build -o runnel ./cmd/runnel && go test -c -o cluster.test ./cluster
#   ../shared/interop/cluster/check --worker reference --client 'cluster/compare.sh ./runnel ./cluster.test'
set -euo pipefail
runnel=$1 benchmarks=$2
measure() {
  RUNNEL_TEST_TF_CONFIG=1 "$benchmarks" -test.run '^$' -test.bench "$2" -test.benchtime 1s -test.count 2 |
    sed -n "s/^Benchmark/$1 /p"
}
measure tensorflow RoundTrip

trap 'kill $(jobs -p)' EXIT
for task in 0 1; do
  "$runnel" worker --cluster worker=127.0.0.1:2222,127.0.0.1:2223 --task "$task" 2>/dev/null &
done
TF_CONFIG='{"cluster": {"worker": ["127.0.0.1:2222", "127.0.0.1:2223"]}}' measure runnel .
