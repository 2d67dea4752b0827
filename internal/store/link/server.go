package link

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A Server is what a primary says of itself.
type Server struct {
	RunID      string // tells a Cluster's primaries apart
	Version    string
	AppendOnly bool
	Eviction   string
	MaxMemory  int64 // 0 for no limit
	Replicas   int64 // online

	// Confirmation is what a write waits for, and Caveats are the risks and costs
	// that remain with that, each with its remedy.
	Confirmation Confirmation
	Caveats      []string

	isValkey bool
	inStep   int64 // replicas that have reported within the last second or two
	joins    int64 // how often a replica has connected

	// Some hosts leave parts of INFO out.
	tellsOfReplicas, tellsOfDisk bool
}

// OlderThan reports whether a version such as 7.0.15 is known to be before the given one.
func OlderThan(version string, major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has[:], []int{major, minor}) < 0
}

// info is the fields of INFO, whatever their section.
type info map[string]string

func infoOf(answers ...*redis.InfoCmd) info {
	fields := info{}
	for _, answer := range answers {
		for _, section := range answer.Val() {
			maps.Copy(fields, section)
		}
	}
	return fields
}

// number is 0 for a field that is absent.
func (i info) number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}

func (i info) server() Server {
	s := Server{
		RunID:           i["run_id"],
		Version:         i["redis_version"],
		AppendOnly:      i["aof_enabled"] == "1",
		Eviction:        i["maxmemory_policy"],
		MaxMemory:       i.number("maxmemory"),
		joins:           i.number("sync_full") + i.number("sync_partial_ok"),
		tellsOfReplicas: i["connected_slaves"] != "",
		tellsOfDisk:     i["aof_enabled"] != "",
	}
	if i["valkey_version"] != "" {
		s.Version, s.isValkey = "Valkey "+i["valkey_version"], true
	}
	for n := range i.number("connected_slaves") {
		replica := i["slave"+strconv.FormatInt(n, 10)] + ","
		if !strings.Contains(replica, "state=online") {
			continue
		}
		s.Replicas++
		if strings.Contains(replica, "lag=0,") || strings.Contains(replica, "lag=1,") {
			s.inStep++
		}
	}
	return s
}
