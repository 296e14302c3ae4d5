//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"
)

// row is one driver's samples of one workload.
type row struct {
	driver
	samples []sample
}

func (r row) sorted(m metric) (values []float64) {
	for _, s := range r.samples {
		values = append(values, s[m])
	}
	slices.Sort(values)
	return values
}

func (r row) median(m metric) float64 {
	values := r.sorted(m)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func report(out io.Writer, w workload, rows []row) error {
	bestPeer, bestDurable := math.Inf(1), math.Inf(1)
	for _, r := range rows {
		if r.peer {
			bestPeer = min(bestPeer, r.median(w.judgedBy))
		}
		if r.durable() {
			bestDurable = min(bestDurable, r.median(w.judgedBy))
		}
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintf(table, "%s\tCPU ms/turn\t(range)\tpeak MB\twall s\tstored KB/turn\t%s / best Go peer\t/ best durable peer\t\n",
		w.name, map[metric]string{cpuPerTurn: "CPU", peakMemory: "MB"}[w.judgedBy])
	for _, r := range rows {
		cpu := r.sorted(cpuPerTurn)
		figure := r.median(w.judgedBy)
		fmt.Fprintf(table, "%s\t%.2f\t(%.2f-%.2f)\t%.0f\t%.3f\t%.1f\t%s\t%s\t\n",
			r.name, r.median(cpuPerTurn), cpu[0], cpu[len(cpu)-1], r.median(peakMemory), r.median(wallTime),
			r.median(storedPerTurn), ratio(figure, bestPeer), ratio(figure, bestDurable))
	}
	fmt.Fprintln(table)
	return table.Flush()
}

// ratio is a dash if there was no peer to be the best.
func ratio(figure, best float64) string {
	if math.IsInf(best, 1) {
		return "-"
	}
	return fmt.Sprintf("%.3f", figure/best)
}
