package text

import (
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// decoder reads the first character of s, which is not empty. Where the bytes are not valid it gives malformed, and
// says how many of them one replacement character stands for.
type decoder func(s string) (r rune, size int)

const malformed = -1

// encoding picks the decoder for one string, and says how long a byte order mark the string starts with.
type encoding func(s string) (next decoder, mark int)

// encodingNamed finds an input encoding. As in ICU, case and punctuation in the name do not matter. The multi-byte
// encodings of East Asia are left out for the size of their tables.
func encodingNamed(name string) (encoding, error) {
	key := normalName(name)
	switch key {
	case "utf8":
		return fixed(decodeUTF8), nil
	case "utf16be":
		return fixed(decodeUTF16(binary.BigEndian)), nil
	case "utf16le":
		return fixed(decodeUTF16(binary.LittleEndian)), nil
	case "utf32be":
		return fixed(decodeUTF32(binary.BigEndian)), nil
	case "utf32le":
		return fixed(decodeUTF32(binary.LittleEndian)), nil
	case "utf16", "ucs2":
		return marked(decodeUTF16, "\xfe\xff", "\xff\xfe"), nil
	case "utf32", "ucs4":
		return marked(decodeUTF32, "\x00\x00\xfe\xff", "\xff\xfe\x00\x00"), nil
	case "ascii", "usascii":
		return fixed(decodeASCII), nil
	}
	if table := charmapNamed(key); table != nil {
		return fixed(func(s string) (rune, int) {
			switch r := table.DecodeByte(s[0]); {
			case r != utf8.RuneError:
				return r, 1
			case s[0] < 0xa0: // ICU reads the unassigned bytes in this range as C1 controls
				return rune(s[0]), 1
			}
			return malformed, 1
		}), nil
	}
	return nil, status.Invalidf("input_encoding %q is not UTF-8, UTF-16, UTF-32, ASCII or a one-byte code page", name)
}

func normalName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func charmapNamed(key string) *charmap.Charmap {
	key = strings.NewReplacer("latin1", "iso88591", "latin2", "iso88592", "latin9", "iso885915", "cp125", "windows125",
		"cp", "ibmcodepage", "ibm", "ibmcodepage").Replace(key)
	for _, e := range charmap.All {
		if table, ok := e.(*charmap.Charmap); ok && normalName(table.String()) == key {
			return table
		}
	}
	return nil
}

func fixed(next decoder) encoding { return func(string) (decoder, int) { return next, 0 } }

func marked(inOrder func(binary.ByteOrder) decoder, bigMark, littleMark string) encoding {
	big, little := inOrder(binary.BigEndian), inOrder(binary.LittleEndian)
	return func(s string) (decoder, int) {
		switch {
		case strings.HasPrefix(s, bigMark):
			return big, len(bigMark)
		case strings.HasPrefix(s, littleMark):
			return little, len(littleMark)
		}
		return big, 0
	}
}

func decodeASCII(s string) (rune, int) {
	if s[0] >= utf8.RuneSelf {
		return malformed, 1
	}
	return rune(s[0]), 1
}

// decodeUTF8 takes the longest start of a valid sequence as one error, as Unicode recommends; Go takes each byte.
func decodeUTF8(s string) (rune, int) {
	r, size := utf8.DecodeRuneInString(s)
	if r != utf8.RuneError || size > 1 {
		return r, size
	}
	for size < len(s) && !utf8.FullRuneInString(s[:size+1]) {
		size++
	}
	return malformed, size
}

func validUTF8(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var valid []byte
	for s != "" {
		r, size := decodeUTF8(s)
		valid, s = utf8.AppendRune(valid, r), s[size:]
	}
	return string(valid)
}

func decodeUTF16(order binary.ByteOrder) decoder {
	return func(s string) (rune, int) {
		if len(s) < 2 {
			return malformed, len(s)
		}
		first := rune(order.Uint16([]byte(s[:2])))
		switch {
		case !utf16.IsSurrogate(first):
			return first, 2
		case first >= 0xdc00:
			return malformed, 2
		case len(s) < 4:
			return malformed, len(s)
		}
		if r := utf16.DecodeRune(first, rune(order.Uint16([]byte(s[2:4])))); r != utf8.RuneError {
			return r, 4
		}
		return malformed, 2
	}
}

func decodeUTF32(order binary.ByteOrder) decoder {
	return func(s string) (rune, int) {
		if len(s) < 4 {
			return malformed, len(s)
		}
		if r := rune(order.Uint32([]byte(s[:4]))); utf8.ValidRune(r) {
			return r, 4
		}
		return malformed, 4
	}
}

// encoderNamed returns the function that appends characters in one of the three output encodings.
func encoderNamed(name string) func([]byte, []rune) []byte {
	switch name {
	case "UTF-16-BE":
		return func(text []byte, runes []rune) []byte {
			for _, r := range runes {
				if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
					text, r = binary.BigEndian.AppendUint16(text, uint16(high)), low
				}
				text = binary.BigEndian.AppendUint16(text, uint16(r))
			}
			return text
		}
	case "UTF-32-BE":
		return func(text []byte, runes []rune) []byte {
			for _, r := range runes {
				text = binary.BigEndian.AppendUint32(text, uint32(r))
			}
			return text
		}
	}
	return func(text []byte, runes []rune) []byte {
		for _, r := range runes {
			if uint32(r-0x80) < 0x780 {
				text = append(text, 0xc0|byte(r>>6), 0x80|byte(r)&0x3f)
			} else {
				text = utf8.AppendRune(text, r)
			}
		}
		return text
	}
}
