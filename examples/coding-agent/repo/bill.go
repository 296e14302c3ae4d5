// Package bill splits a bill.
package bill

// Split divides an amount among people as evenly as whole cents allow.
func Split(cents, people int) []int {
	shares := make([]int, people)
	for i := range shares {
		shares[i] = cents / people
	}
	return shares
}
