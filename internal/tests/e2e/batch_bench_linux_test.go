package e2e

import (
	"fmt"
	"path/filepath"
	"strconv"
	"testing"
)

// BenchmarkBatchMemory shows that memory does not grow with the rows. Run it with -benchtime 1x.
func BenchmarkBatchMemory(b *testing.B) {
	for _, rows := range []int{5000, 100_000} {
		b.Run(fmt.Sprint(rows, " rows"), func(b *testing.B) {
			u := newBatchUser(b)
			u.write("rows.csv", tableOfRows(rows))
			p := u.startCommand(u.command(program(b, "./internal/tests/e2e/peak"),
				filepath.Join(binDir, "troupe"), "batch", "rows.csv", "-a", "echo", "--out", "out.csv")).exits(0)
			kilobytes, _ := strconv.ParseFloat(p.prints(`peak: (\d+) kB`), 64)
			b.ReportMetric(kilobytes/1024, "peak-MB")
		})
	}
}
