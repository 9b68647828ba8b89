package git

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// objectOverhead is counted for each object, so that the limit also bounds the memory for a pack of tiny ones.
const objectOverhead = 128

type rawObject struct {
	kind plumbing.ObjectType
	data []byte
}

type objectMap map[plumbing.Hash]rawObject

// decoder is a commit or a tree.
type decoder interface {
	Decode(plumbing.EncodedObject) error
}

func (m objectMap) decode(hash plumbing.Hash, into decoder) error {
	raw, ok := m[hash]
	if !ok {
		return fmt.Errorf("the server did not send object %s", hash)
	}
	var encoded plumbing.MemoryObject
	encoded.SetType(raw.kind)
	if _, err := encoded.Write(raw.data); err != nil {
		return err
	}
	if err := into.Decode(&encoded); err != nil {
		return fmt.Errorf("decode object %s: %w", hash, err)
	}
	return nil
}

// packReader inflates the objects of a pack. The parser of go-git
// is not used because it allocates an object before its size can be refused.
type packReader struct {
	objects   objectMap
	remaining int64
	resolved  map[packKey]rawObject
	waiting   map[packKey][]packEntry // A delta may come before its base.
}

// packKey names the base of a delta, either by its offset or by its hash.
type packKey struct {
	offset int64
	hash   plumbing.Hash
}

type packEntry struct {
	offset int64
	rawObject
}

func readPack(ctx context.Context, pack io.Reader) (objectMap, error) {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return nil, err
	}
	p := packReader{
		objects:   objectMap{},
		remaining: MaxRepositorySize,
		resolved:  map[packKey]rawObject{},
		waiting:   map[packKey][]packEntry{},
	}
	if err := p.reserve(int64(count) * objectOverhead); err != nil {
		return nil, err
	}
	for range count {
		if err := errors.Join(ctx.Err(), p.readEntry(scanner)); err != nil {
			return nil, err
		}
	}
	if _, err := scanner.Checksum(); err != nil {
		return nil, err
	}
	if len(p.waiting) > 0 {
		return nil, packfile.ErrReferenceDeltaNotFound
	}
	return p.objects, nil
}

func (p *packReader) reserve(size int64) error {
	if size < 0 || size > p.remaining {
		return ErrTooLarge
	}
	p.remaining -= size
	return nil
}

func (p *packReader) readEntry(scanner *packfile.Scanner) error {
	header, err := scanner.NextObjectHeader()
	if err != nil {
		return err
	}
	if err := p.reserve(header.Length); err != nil {
		return err
	}
	data := bytes.NewBuffer(make([]byte, 0, header.Length))
	if _, _, err := scanner.NextObject(data); err != nil {
		return err
	}
	entry := packEntry{offset: header.Offset, rawObject: rawObject{kind: header.Type, data: data.Bytes()}}
	if header.Type.IsDelta() {
		key := packKey{offset: header.OffsetReference, hash: header.Reference}
		base, ok := p.resolved[key]
		if !ok {
			p.waiting[key] = append(p.waiting[key], entry)
			return nil
		}
		if entry, err = p.applyDelta(base, entry); err != nil {
			return err
		}
	}
	return p.add(entry)
}

// add stores an object, and then the deltas that waited for it.
func (p *packReader) add(first packEntry) error {
	for queue := []packEntry{first}; len(queue) > 0; queue = queue[1:] {
		entry := queue[0]
		hash := plumbing.ComputeHash(entry.kind, entry.data)
		p.objects[hash] = entry.rawObject
		for _, key := range []packKey{{offset: entry.offset}, {hash: hash}} {
			p.resolved[key] = entry.rawObject
			for _, delta := range p.waiting[key] {
				result, err := p.applyDelta(entry.rawObject, delta)
				if err != nil {
					return err
				}
				queue = append(queue, result)
			}
			delete(p.waiting, key)
		}
	}
	return nil
}

func (p *packReader) applyDelta(base rawObject, delta packEntry) (packEntry, error) {
	// A delta starts with the size of its base and the size of its result.
	header := bytes.NewReader(delta.data)
	_, baseErr := binary.ReadUvarint(header)
	size, sizeErr := binary.ReadUvarint(header)
	if baseErr != nil || sizeErr != nil {
		return packEntry{}, packfile.ErrInvalidDelta
	}
	if size > MaxRepositorySize {
		return packEntry{}, ErrTooLarge
	}
	// The result takes the place of the delta.
	p.remaining += int64(len(delta.data))
	if err := p.reserve(int64(size)); err != nil {
		return packEntry{}, err
	}
	data, err := packfile.PatchDelta(base.data, delta.data)
	// The copy drops the spare capacity, which can be as large as the object.
	return packEntry{offset: delta.offset, rawObject: rawObject{kind: base.kind, data: bytes.Clone(data)}}, err
}
