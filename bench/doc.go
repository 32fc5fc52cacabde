// Package bench measures bide at full size, and beside River. It is a module of
// its own so that bide does not depend on River. Run it with
//
//	cd bench && go test -run '^$' -bench . -benchtime 1x -timeout 30m
package bench
