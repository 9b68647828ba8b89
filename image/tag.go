package image

// ValidTag reports whether the text is a tag by the distribution specification's grammar.
// Each poll runs it on every listed tag, which is too often for a regexp.
func ValidTag(tag string) bool {
	const maxLength = 128
	for i := range len(tag) {
		c := tag[i]
		word := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_'
		if !word && (i == 0 || c != '.' && c != '-') {
			return false
		}
	}
	return tag != "" && len(tag) <= maxLength
}
