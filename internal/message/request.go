package message

import (
	"bytes"
	"encoding/hex"
	"errors"
)

// This file says which requests are safe to copy to the app as they are. Pushes
// and dead letters that were added by hand are held to the same rules.

// PushMethods are the methods that a push can have.
var PushMethods = []string{"POST", "PUT", "PATCH", "DELETE"}

// The errors of [AppendLoosePath].
var (
	ErrNotPath    = errors.New("the request target is not a path")
	ErrDotSegment = errors.New("the path has a . or .. segment")
)

// AppendLoosePath appends a target's path as the most lenient of apps might read
// it: decoded any number of times, with backslashes as slashes, without empty
// segments or ";parameters", and with a slash at the end. It fails for a target
// that could lead an app out of the path's prefix.
func AppendLoosePath(dst, target []byte) ([]byte, error) {
	path := PathOf(target)
	// Apps disagree on whether "#" ends the path, so it could hide a ".." segment.
	if len(path) == 0 || path[0] != '/' || bytes.IndexByte(path, '#') >= 0 {
		return nil, ErrNotPath
	}
	loose := tidySlashes(append(appendDecoded(dst, path), '/'))
	if bytes.Contains(loose, []byte("/./")) || bytes.Contains(loose, []byte("/../")) {
		return nil, ErrDotSegment
	}
	return loose, nil
}

// appendDecoded also decodes the escapes that decoding brings to light.
func appendDecoded(dst, path []byte) []byte {
	for _, c := range path {
		dst = append(dst, c)
		for n := len(dst); n >= 3 && dst[n-3] == '%'; n = len(dst) {
			var decoded [1]byte
			_, err := hex.Decode(decoded[:], dst[n-2:])
			if err != nil {
				break
			}
			dst = append(dst[:n-3], decoded[0])
		}
	}
	return dst
}

// tidySlashes leaves one slash between segments, and no parameters, in place.
func tidySlashes(decoded []byte) []byte {
	dst, inParameters := decoded[:0], false
	for _, c := range decoded {
		switch {
		case c == '/' || c == '\\':
			inParameters = false
			if len(dst) == 0 || dst[len(dst)-1] != '/' {
				dst = append(dst, '/')
			}
		case c == ';' || inParameters:
			inParameters = true
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

// PathOf returns a request target without its query, which may hold a secret.
func PathOf(target []byte) []byte {
	path, _, _ := bytes.Cut(target, []byte("?"))
	return path
}

// UnderPrefix reports whether prefix is path, or whole segments at its start.
func UnderPrefix(path []byte, prefix string) bool {
	n := len(prefix)
	return prefix == "/" || len(path) >= n && string(path[:n]) == prefix && (len(path) == n || path[n] == '/')
}

// IsReserved reports whether only Doorstep may put a header on a request to the
// app: it frames the request, or could pass for one that Doorstep adds.
func IsReserved(name []byte) bool {
	const n = len("Doorstep")
	// CGI and its heirs read "_" as "-".
	ours := len(name) > n && (name[n] == '-' || name[n] == '_') && SameName(name[:n], "Doorstep")
	return ours || IsHopByHop(name) || SameName(name, "Content-Length")
}

// IsHopByHop reports whether a header concerns only one connection.
func IsHopByHop(name []byte) bool { return AmongNames(name, hopByHop) }

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"TE", "Trailer", "Transfer-Encoding", "Upgrade", "Expect",
}

// NamedIn reports whether the values of Connection headers make a header hop-by-hop.
func NamedIn(connection [][]byte, name []byte) bool {
	for _, value := range connection {
		for token := range bytes.SplitSeq(value, []byte(",")) {
			if bytes.EqualFold(bytes.TrimSpace(token), name) {
				return true
			}
		}
	}
	return false
}
