package imageyaml

import "testing"

func TestOnlyTheValueChanges(t *testing.T) {
	runCases(t, []testCase{
		{
			name:  "byte-order mark",
			files: texts{"a.yaml": "\ufeffimage: " + web + ":«1.0.0|1.1.0»"},
		},
		{
			name:  "CRLF",
			files: texts{"a.yaml": "# web\r\n\r\nimage:\r\n  repository: " + web + "\r\n  tag: «1.0.0|1.1.0»\r\n"},
		},
		{
			name:  "old line breaks in a string",
			files: texts{"a.yaml": "a: \"x\u2028 y\u0085 z\"\rimage: " + web + ":«1.0.0|1.1.0»\r"},
		},
		{
			name:  "other scripts and tabs",
			files: texts{"a.yaml": "{\"名前\": \"😀é\",\timage:\t'" + web + ":«1.0.0|1.1.0»'}\t# 1.0.0\n"},
		},
		{
			name:  "folded block",
			files: texts{"a.yaml": "image: >- # 1.0.0\n  " + web + ":«1.0.0|1.1.0»\nb: 1\n"},
		},
		{
			name:  "value on the next line",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: &t # 1.0.0\n    «1.0.0|1.1.0»\n"},
		},
		{
			name:  "explicit string",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: !!str «1.0.0|1.10»\n"},
			to:    web + ":1.10",
		},
		{
			name:    "explicit number",
			files:   texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: !!float 1.10\n"},
			from:    web + ":1.10",
			wantErr: "write the value as a quoted string",
		},
		{
			name:  "missing value",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag:«| 1.1.0» # appVersion\n"},
			query: Query{EmptyTag: true},
		},
		{
			name:  "missing value at the end",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag:«| 1.1.0»"},
			query: Query{EmptyTag: true},
		},
		{
			name:  "missing value after an anchor",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: &t«| 1.1.0»\nb: 1\n"},
			query: Query{EmptyTag: true},
		},
		{
			name:  "missing value in flow style",
			files: texts{"a.yaml": "image: {tag: «|1.1.0», repository: " + web + "}\n"},
			query: Query{EmptyTag: true},
		},
		{
			name:    "escapes",
			files:   texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: \"1\\x2e0.0\"\n"},
			wantErr: "escapes",
		},
		{
			name:  "the last duplicate key",
			files: texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: 1.0.0\n  tag: «1.0.0|1.1.0»\n"},
		},
		{
			name:  "alias",
			files: texts{"a.yaml": "global: {tag: &t «1.0.0|1.1.0»}\nimage:\n  repository: " + web + "\n  tag: *t\nworker: {image: {repository: " + web + ", tag: *t}}\n"},
		},
		{
			name:  "merge key",
			files: texts{"a.yaml": "defaults: &d {tag: «1.0.0|1.1.0»}\nimage:\n  repository: " + web + "\n  <<: [*d]\n"},
		},
		{
			name:    "an alias for another repository",
			files:   texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: &t 1.0.0\napi: {repository: api, tag: *t}\n"},
			wantErr: "shares a YAML anchor with a.yaml:api.tag",
		},
		{
			name:    "an alias for an unknown repository",
			files:   texts{"a.yaml": "image:\n  repository: " + web + "\n  tag: &t 1.0.0\napi: {tag: *t}\n"},
			wantErr: "shares a YAML anchor",
		},
		{
			name:    "a key does not allow a shared anchor",
			files:   texts{"a.yaml": "version: &t 1.0.0\nimage:\n  repository: " + web + "\n  tag: *t\napi: {repository: api, tag: *t}\n"},
			key:     "a.yaml:version",
			wantErr: "shares a YAML anchor",
		},
		{
			name:    "set to another repository",
			files:   texts{"a.yaml": values("1.0.0")},
			to:      "redis:7",
			wantErr: "another repository",
		},
	})
}
