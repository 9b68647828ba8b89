package git

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/pjbgf/sha1cd"
)

// testEntry encodes an object of fewer than 16 bytes. A delta's base is a hash.
func testEntry(kind plumbing.ObjectType, base, data []byte) []byte {
	entry := bytes.NewBuffer(append([]byte{byte(kind&7)<<4 | byte(len(data)&15)}, base...))
	compressor := zlib.NewWriter(entry)
	_, _ = compressor.Write(data)
	_ = compressor.Close()
	return entry.Bytes()
}

func testPack(count uint32, entries ...[]byte) io.Reader {
	pack := append(binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), count), bytes.Join(entries, nil)...)
	sum, _ := sha1cd.Sum(pack)
	return bytes.NewReader(append(pack, sum[:]...))
}

func TestReadPack(t *testing.T) {
	hash := plumbing.ComputeHash(plumbing.BlobObject, []byte("old"))
	base := testEntry(plumbing.BlobObject, nil, []byte("old"))
	delta := testEntry(plumbing.REFDeltaObject, hash[:], packfile.DiffDelta([]byte("old"), []byte("new")))
	large := testEntry(plumbing.REFDeltaObject, hash[:], binary.AppendUvarint([]byte{3}, 1<<40))
	for name, c := range map[string]struct {
		pack io.Reader
		want error
	}{
		"a delta after its base":  {testPack(2, base, delta), nil},
		"a delta before its base": {testPack(2, delta, base), nil},
		"a delta without a base":  {testPack(1, delta), packfile.ErrReferenceDeltaNotFound},
		"a large result":          {testPack(2, base, large), ErrTooLarge},
		"too many objects":        {testPack(1 << 30), ErrTooLarge},
	} {
		objects, err := readPack(t.Context(), c.pack)
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got error %v, want %v", name, err, c.want)
		}
		if _, ok := objects[plumbing.ComputeHash(plumbing.BlobObject, []byte("new"))]; err == nil && !ok {
			t.Errorf("%s: the result of the delta is missing", name)
		}
	}
}

func TestLimitedReader(t *testing.T) {
	_, err := io.Copy(io.Discard, &limitedReader{stream: bytes.NewReader(make([]byte, MaxRepositorySize+1))})
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("got error %v", err)
	}
}

func TestTreesWithTooManyPaths(t *testing.T) {
	objects := objectMap{}
	var root plumbing.Hash
	var data []byte
	for range 40 {
		root = plumbing.ComputeHash(plumbing.TreeObject, data)
		objects[root] = rawObject{kind: plumbing.TreeObject, data: data}
		data = fmt.Appendf(nil, "40000 a\x00%[1]s40000 b\x00%[1]s", root[:])
	}
	err := (&Snapshot{trees: map[plumbing.Hash]tree{}}).loadTree(root, objects, 0)
	if err == nil || !strings.Contains(err.Error(), "more than 1000000 files") {
		t.Errorf("got error %v", err)
	}
}
