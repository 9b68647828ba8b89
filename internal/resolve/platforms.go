package resolve

import "skeg.dev/skeg/image"

// indexOnly asks the registry client for no build of an index, since the zero platform matches none.
func indexOnly() []image.Platform { return []image.Platform{{}} }

// nodePlatforms returns the platforms to read of any image. Without nodes there are none, rather than all.
func (s *search) nodePlatforms() []image.Platform {
	if len(s.Platforms) == 0 {
		return indexOnly()
	}
	return s.Platforms
}
