package fetch

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
)

// AllowList holds the prefixes of the addresses that may be fetched.
type AllowList []*url.URL

// ParseAllowList reads the values of --allow-source.
func ParseAllowList(prefixes []string) (AllowList, error) {
	list := AllowList{}
	for _, prefix := range prefixes {
		parsed, err := url.Parse(prefix)
		if err != nil || !IsAddress(prefix) || parsed.User != nil || parsed.RawQuery != "" {
			return nil, fmt.Errorf("--allow-source %q: write the start of an address, such as oci://registry.example.com/charts/", Redact(prefix))
		}
		list = append(list, parsed)
	}
	return list, nil
}

// Allows matches the host and port whole, so that example.com does not cover example.com.evil.
func (list AllowList) Allows(address *url.URL) bool {
	// A server may resolve dots, and take a backslash for a slash.
	asked := path.Clean("/" + strings.ReplaceAll(address.Path, `\`, "/"))
	if strings.HasSuffix(address.Path, "/") && asked != "/" {
		asked += "/"
	}
	return slices.ContainsFunc(list, func(prefix *url.URL) bool {
		return prefix.Scheme == address.Scheme && (prefix.Host == "" || strings.EqualFold(prefix.Host, address.Host)) &&
			strings.HasPrefix(asked, prefix.Path)
	})
}

// IsAddress tells a URL from a path or a name.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://") || IsOCI(text)
}

// IsOCI reports whether the address is in a registry.
func IsOCI(text string) bool { return strings.HasPrefix(text, "oci://") }

func notAllowed(what string, address *url.URL) error {
	return fmt.Errorf(
		"%s is not allowed; give the manager --allow-source %s://%s/ or a longer prefix (the chart's allowSources)", what,
		address.Scheme, address.Host,
	)
}

// HasTag reports whether an oci:// address ends in a tag or a digest.
func HasTag(address string) bool { return strings.Contains(path.Base(address), ":") }
