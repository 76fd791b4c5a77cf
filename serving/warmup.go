package serving

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/bits"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

const (
	warmupFile        = "assets.extra/tf_serving_warmup_requests"
	maxWarmupRequests = 1000
)

// warmUp replays the version's recorded requests, if it has any.
func (v *version) warmUp(ctx context.Context, files fs.FS) error {
	data, err := fs.ReadFile(files, warmupFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for i := 0; err == nil && len(data) > 0; i++ {
		if i == maxWarmupRequests {
			return status.Invalidf("it has more than %d records", maxWarmupRequests)
		}
		var record []byte
		if record, data, err = nextRecord(data); err == nil {
			err = v.replay(ctx, record)
		}
		if err != nil {
			return fmt.Errorf("record %d: %w", i, err)
		}
	}
	return err
}

func (v *version) replay(ctx context.Context, record []byte) error {
	a := new(budget.Account)
	defer a.Close()
	a.WaitUntil(ctx)
	var log servingpb.PredictionLog
	err := tfpb.Unmarshal(record, &log)
	switch {
	case err != nil:
		err = status.Invalidf("it is not a PredictionLog: %w", err)
	case log.GetPredictLog() != nil:
		_, err = v.predict(ctx, a, log.GetPredictLog().GetRequest())
	case log.GetClassifyLog() != nil:
		_, err = v.classify(ctx, a, log.GetClassifyLog().GetRequest())
	case log.GetRegressLog() != nil:
		_, err = v.regress(ctx, a, log.GetRegressLog().GetRequest())
	case log.GetMultiInferenceLog() != nil:
		_, err = v.multiInference(ctx, a, log.GetMultiInferenceLog().GetRequest())
	default:
		err = status.Errorf(status.Unimplemented, "it holds no predict, classify, regress or multi-inference request")
	}
	return err
}

// nextRecord splits a TFRecord file. A record is a length of 8 bytes and then the data, each with a checksum after it.
func nextRecord(file []byte) (record, rest []byte, err error) {
	const header, footer = 12, 4
	if len(file) >= header+footer && checksum(file[:8]) == binary.LittleEndian.Uint32(file[8:]) {
		if n := binary.LittleEndian.Uint64(file); n <= uint64(len(file)-header-footer) {
			record, rest = file[header:header+n], file[header+n:]
			if checksum(record) == binary.LittleEndian.Uint32(rest) {
				return record, rest[footer:], nil
			}
		}
	}
	return nil, nil, status.Errorf(status.DataLoss, "it is cut short, damaged, or not an uncompressed TFRecord")
}

func checksum(data []byte) uint32 {
	return bits.RotateLeft32(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)), -15) + 0xa282ead8
}
