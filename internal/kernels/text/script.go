package text

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("UnicodeScript", op.LikeInput(0), op.Always(func(c *op.Call) error {
		in, out, spans, basic := dense.Data[rune](c.In[0]), dense.Data[int32](c.Output(0)), scriptSpans(), basicScripts()
		c.For(len(in), team.Grain(2), func(lo, hi int) {
			out := out[lo:hi]
			for i, r := range in[lo:hi] {
				if uint32(r) < uint32(len(basic)) {
					out[i] = int32(basic[r])
				} else {
					out[i] = scriptOf(spans, r)
				}
			}
		})
		return nil
	}))
}

// scriptNames lists Unicode's scripts in the order of ICU's codes. A dash is a code that no character has.
const scriptNames = `
Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic Georgian
Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin Malayalam Mongolian
Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog
Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic - Buginese Glagolitic
Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs -
- - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li - - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic
Old_Permic Phags_Pa Phoenician Miao - - - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang
Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean
Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu - Old_South_Arabian
Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene
Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki Tirhuta
Caucasian_Albanian Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage - - -
Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin Hanifi_Rohingya Sogdian Old_Sogdian
Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian Dives_Akuru Khitan_Small_Script Yezidi Cypro_Minoan
Old_Uyghur Tangsa Toto Vithkuqi Kawi Nag_Mundari`

// Codes of ICU's for what has no script.
const (
	notACodePoint = -1
	unknownScript = 103
)

type scriptSpan struct {
	first, last rune
	script      int32
}

// scriptSpans returns the runs of characters of one script, in order.
var scriptSpans = sync.OnceValue(func() (spans []scriptSpan) {
	for code, name := range strings.Fields(scriptNames) {
		add := func(first, last, stride rune) {
			for ; stride > 1 && first < last; first += stride {
				spans = append(spans, scriptSpan{first, first, int32(code)})
			}
			spans = append(spans, scriptSpan{first, last, int32(code)})
		}
		if table := unicode.Scripts[name]; table != nil {
			for _, r := range table.R16 {
				add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
			}
			for _, r := range table.R32 {
				add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
			}
		}
	}
	slices.SortFunc(spans, func(a, b scriptSpan) int { return cmp.Compare(a.first, b.first) })
	return spans
})

// basicScripts returns the script of each character of the first plane.
var basicScripts = sync.OnceValue(func() *[1 << 16]uint8 {
	scripts := (*[1 << 16]uint8)(bytes.Repeat([]byte{unknownScript}, 1<<16))
	for _, span := range scriptSpans() {
		for r := span.first; r <= span.last && int(r) < len(scripts); r++ {
			scripts[r] = uint8(span.script)
		}
	}
	return scripts
})

func scriptOf(spans []scriptSpan, r rune) int32 {
	if r < 0 || r > unicode.MaxRune {
		return notACodePoint
	}
	i, _ := slices.BinarySearchFunc(spans, r, func(s scriptSpan, r rune) int { return cmp.Compare(s.last, r) })
	if i == len(spans) || r < spans[i].first {
		return unknownScript
	}
	return spans[i].script
}
