package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxValueBytes bounds one tag, or one entry of a field that Skeg does not use. The decoder holds a whole value in memory.
const maxValueBytes = 256 << 10

var errNoTagList = errors.New("the answer is no tag list")

// decodePage reads a page of a tag list as a stream, and calls visit for each entry.
func decodePage(body io.Reader, visit func(tag string) error) error {
	source := &valueLimiter{source: body}
	d := pageDecoder{Decoder: json.NewDecoder(source), visit: visit}
	source.decoder = d.Decoder
	err := d.decode()
	switch {
	case source.err != nil:
		return readError(source.err, maxBodyBytes)
	case errors.Is(err, errOverBudget):
		return err
	case err != nil, !d.isTagList:
		return errNoTagList
	}
	return nil
}

// valueLimiter ends the input once the decoder has buffered too much of one value.
type valueLimiter struct {
	source  io.Reader
	decoder *json.Decoder
	read    int64
	// err is the source's own error, which says nothing about the content.
	err error
}

func (l *valueLimiter) Read(p []byte) (int, error) {
	if l.read-l.decoder.InputOffset() > maxValueBytes {
		return 0, errNoTagList
	}
	n, err := l.source.Read(p)
	if l.read += int64(n); err != nil && !errors.Is(err, io.EOF) {
		l.err = err
	}
	return n, err
}

type pageDecoder struct {
	*json.Decoder
	visit func(tag string) error
	// isTagList is true once a name or a list of tags has been seen. An empty repository may have null for its tags.
	isTagList bool
}

func (d *pageDecoder) decode() error {
	if first, err := d.Token(); err != nil || first != json.Delim('{') {
		return errNoTagList
	}
	for d.More() {
		key, err := d.Token()
		if err == nil {
			err = d.decodeField(strings.ToLower(fmt.Sprint(key)))
		}
		if err != nil {
			return err
		}
	}
	if _, err := d.Token(); err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errNoTagList
	}
	return nil
}

func (d *pageDecoder) decodeField(key string) error {
	value, err := d.Token()
	opening, isNested := value.(json.Delim)
	switch {
	case err != nil:
		return err
	case key == "tags" && opening == '[':
		d.isTagList = true
		return d.decodeTags()
	case key == "tags" && value != nil, key == "errors" && isNested && d.More():
		return errNoTagList
	case isNested:
		return d.skipEntries(opening)
	case key == "name" && value != nil && value != "":
		d.isTagList = true
	}
	return nil
}

func (d *pageDecoder) decodeTags() error {
	for tag := ""; d.More(); tag = "" {
		if err := d.Decode(&tag); err != nil {
			return err
		}
		if err := d.visit(tag); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

// skipEntries passes over a list or an object one entry at a time. Google's registries add one that describes every manifest.
func (d *pageDecoder) skipEntries(opening json.Delim) error {
	var entry json.RawMessage
	for d.More() {
		if opening == '{' {
			if _, err := d.Token(); err != nil {
				return err
			}
		}
		if err := d.Decode(&entry); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
