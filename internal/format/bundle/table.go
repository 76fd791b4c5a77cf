package bundle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"

	"github.com/golang/snappy"
)

// A checkpoint's index is a LevelDB table: blocks of sorted, prefix-compressed records, then a block that locates
// those blocks, then a footer that locates that one.
const (
	tableMagic      = 0xdb4775248b80fb57
	footerSize      = 48
	trailerSize     = 5 // after each block: its compression, and a checksum of the block and that byte
	blockSize       = 256 << 10
	restartInterval = 16 // a key is written in full once in this many records

	uncompressed = 0
	snappyBlock  = 1

	// maxExpansion bounds how much larger than a block its contents and its keys may be once decoded.
	maxExpansion = 64
)

var errBadBlock = errors.New("a block is malformed")

// record is one key and value of a table.
type record struct {
	key   string
	value []byte
}

// checksum continues a CRC-32C. The table is made on first use, which keeps it out of a program's start-up.
func checksum(crc uint32, data []byte) uint32 {
	return crc32.Update(crc, crc32.MakeTable(crc32.Castagnoli), data)
}

// mask turns a CRC into the form that is stored.
func mask(crc uint32) uint32 { return bits.RotateLeft32(crc, -15) + 0xa282ead8 }

// readTable returns the records of a table in order. Their values may alias file.
func readTable(file []byte) ([]record, error) {
	if len(file) < footerSize || binary.LittleEndian.Uint64(file[len(file)-8:]) != tableMagic {
		return nil, errors.New("it does not end as a checkpoint index does")
	}
	var offset, size uint64
	rest, ok := uvarints(file[len(file)-footerSize:], &offset, &size) // the meta index, which is not used
	if !ok {
		return nil, errors.New("its footer is malformed")
	}
	index, _, err := readBlock(nil, file, rest, 0)
	if err != nil {
		return nil, err
	}
	var records []record
	var end uint64
	for _, block := range index {
		if records, end, err = readBlock(records, file, block.value, end); err != nil {
			return nil, err
		}
	}
	for i := 1; i < len(records); i++ {
		if records[i-1].key >= records[i].key {
			return nil, fmt.Errorf("key %q is out of order", records[i].key)
		}
	}
	return records, nil
}

// readBlock appends the records of the block that handle locates, which must not start before from, and returns where
// the block ends.
func readBlock(records []record, file, handle []byte, from uint64) ([]record, uint64, error) {
	var offset, size uint64
	_, ok := uvarints(handle, &offset, &size)
	if n := uint64(len(file)); !ok || offset < from || offset > n || size > n || offset+size+trailerSize > n {
		return nil, 0, errors.New("a block lies outside the file")
	}
	end := offset + size
	if mask(checksum(0, file[offset:end+1])) != binary.LittleEndian.Uint32(file[end+1:]) {
		return nil, 0, fmt.Errorf("the block at byte %d has a wrong checksum", offset)
	}
	block, err := decompress(file[offset:end], file[end])
	if err != nil {
		return nil, 0, err
	}
	records, err = appendRecords(records, block)
	return records, end, err
}

func decompress(block []byte, compression byte) ([]byte, error) {
	switch compression {
	case uncompressed:
		return block, nil
	case snappyBlock:
		if n, err := snappy.DecodedLen(block); err != nil || n/maxExpansion > len(block) {
			return nil, errBadBlock
		}
		return snappy.Decode(nil, block)
	}
	return nil, fmt.Errorf("a block has unknown compression %d", compression)
}

func appendRecords(records []record, block []byte) ([]record, error) {
	if len(block) < 4 {
		return nil, errBadBlock
	}
	restarts := uint64(binary.LittleEndian.Uint32(block[len(block)-4:]))
	if 4*restarts+4 > uint64(len(block)) {
		return nil, errBadBlock
	}
	budget := maxExpansion * len(block)
	block = block[:uint64(len(block))-4*restarts-4]
	var key []byte
	for len(block) > 0 {
		var shared, fresh, size uint64
		rest, ok := uvarints(block, &shared, &fresh, &size)
		if n := uint64(len(rest)); !ok || shared > uint64(len(key)) || fresh > n || size > n-fresh {
			return nil, errBadBlock
		}
		key = append(key[:shared], rest[:fresh]...)
		if budget -= len(key); budget < 0 {
			return nil, errBadBlock
		}
		records = append(records, record{string(key), rest[fresh : fresh+size]})
		block = rest[fresh+size:]
	}
	return records, nil
}

// uvarints decodes one varint into each of values and returns what follows them.
func uvarints(b []byte, values ...*uint64) (rest []byte, ok bool) {
	for _, v := range values {
		var n int
		if *v, n = binary.Uvarint(b); n <= 0 {
			return nil, false
		}
		b = b[n:]
	}
	return b, true
}

// encodeTable returns the table of records, which are sorted by key.
func encodeTable(records []record) []byte {
	var file []byte
	var index []record
	for len(records) > 0 {
		n := 0
		for size := 0; n < len(records) && size < blockSize; n++ {
			size += len(records[n].key) + len(records[n].value)
		}
		var handle []byte
		file, handle = appendBlock(file, records[:n])
		index = append(index, record{records[n-1].key, handle})
		records = records[n:]
	}
	file, metaHandle := appendBlock(file, nil)
	file, indexHandle := appendBlock(file, index)
	var handles [footerSize - 8]byte
	copy(handles[:], append(metaHandle, indexHandle...))
	return binary.LittleEndian.AppendUint64(append(file, handles[:]...), tableMagic)
}

// appendBlock appends one block to file, and returns the handle that locates it.
func appendBlock(file []byte, records []record) (grown, handle []byte) {
	start := len(file)
	restarts := []int{0}
	for i, r := range records {
		shared := 0
		if i%restartInterval != 0 {
			previous := records[i-1].key
			for shared < min(len(previous), len(r.key)) && previous[shared] == r.key[shared] {
				shared++
			}
		} else if i > 0 {
			restarts = append(restarts, len(file)-start)
		}
		for _, n := range [...]int{shared, len(r.key) - shared, len(r.value)} {
			file = binary.AppendUvarint(file, uint64(n))
		}
		file = append(append(file, r.key[shared:]...), r.value...)
	}
	for _, n := range append(restarts, len(restarts)) {
		file = binary.LittleEndian.AppendUint32(file, uint32(n))
	}
	handle = binary.AppendUvarint(binary.AppendUvarint(nil, uint64(start)), uint64(len(file)-start))
	file = append(file, uncompressed)
	return binary.LittleEndian.AppendUint32(file, mask(checksum(0, file[start:]))), handle
}
