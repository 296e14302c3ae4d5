package toolbox

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"text/scanner"
)

const (
	maxExpression = 4096 // bytes
	maxDepth      = 100
	maxBits       = 8192 // of a numerator or denominator: about 2,400 digits
	shownDigits   = 15   // of a result that is not whole, or not exact
)

var (
	errRange = errors.New("a number is out of range: the limit is about 2,400 digits, or 300 for a root")
	errZero  = errors.New("division by zero")
)

type formula struct {
	Expression string `json:"expression" jsonschema:"numbers, + - * / % ^, parentheses and sqrt(), such as (2 + 3) * 4"`
}

func calculate(_ context.Context, in formula) (string, error) {
	if len(in.Expression) > maxExpression {
		return "", fmt.Errorf("the expression is longer than %d bytes", maxExpression)
	}
	var p parser
	p.Init(strings.NewReader(strings.NewReplacer("**", "^", "×", "*", "÷", "/", "−", "-").Replace(in.Expression)))
	p.Mode = scanner.ScanIdents | scanner.ScanFloats
	p.Error = func(*scanner.Scanner, string) {} // a bad token fails where it is used
	p.next()
	value, err := p.expression(0)
	if err != nil {
		return "", err
	}
	if p.token != scanner.EOF {
		return "", p.unexpected("an operator")
	}
	if value.IsInt() && !p.rounded {
		return value.Num().String(), nil
	}
	return new(big.Float).SetRat(value).Text('g', shownDigits), nil
}

// parser works an expression out as it reads, in exact fractions.
type parser struct {
	scanner.Scanner
	token   rune
	depth   int
	rounded bool // a power went through a float64
}

func (p *parser) next() { p.token = p.Scan() }

func (p *parser) unexpected(want string) error {
	if p.token == scanner.EOF {
		return fmt.Errorf("the expression ends where %s should be", want)
	}
	return fmt.Errorf("found %q where %s should be: use numbers, + - * / %% ^, parentheses and sqrt()", p.TokenText(), want)
}

// How tightly operators bind.
const (
	sums = iota + 1
	products
	powers
)

func binding(operator rune) int {
	switch operator {
	case '+', '-':
		return sums
	case '*', '/', '%':
		return products
	case '^':
		return powers
	}
	return 0
}

// expression reads for as long as the operators bind more tightly than floor.
func (p *parser) expression(floor int) (*big.Rat, error) {
	p.depth++
	if p.depth > maxDepth {
		return nil, fmt.Errorf("the expression nests deeper than %d", maxDepth)
	}
	defer func() { p.depth-- }()
	left, err := p.operand()
	for err == nil && binding(p.token) > floor {
		operator := p.token
		p.next()
		var right *big.Rat
		// Capping the floor makes powers group from the right.
		right, err = p.expression(min(binding(operator), products))
		if err == nil {
			left, err = bounded(p.apply(operator, left, right))
		}
	}
	return left, err
}

func (p *parser) operand() (*big.Rat, error) {
	switch token, text := p.token, p.TokenText(); {
	case token == scanner.Int || token == scanner.Float:
		p.next()
		return bounded(number(text))
	case token == '+' || token == '-':
		p.next()
		value, err := p.expression(products)
		if err == nil && token == '-' {
			value.Neg(value)
		}
		return value, err
	case text == "sqrt":
		p.next()
		value, err := p.group()
		if err != nil {
			return nil, err
		}
		return p.power(value, big.NewRat(1, 2))
	case token == '(':
		return p.group()
	}
	return nil, p.unexpected("a number")
}

func (p *parser) group() (*big.Rat, error) {
	if p.token != '(' {
		return nil, p.unexpected("(")
	}
	p.next()
	value, err := p.expression(0)
	if err != nil {
		return nil, err
	}
	if p.token != ')' {
		return nil, p.unexpected(")")
	}
	p.next()
	return value, nil
}

func number(text string) (*big.Rat, error) {
	if strings.Trim(text, "0123456789.eE+-") != "" {
		return nil, fmt.Errorf("%q is not a decimal number", text)
	}
	if _, exponent, ok := strings.Cut(strings.ToLower(text), "e"); ok {
		if n, _ := strconv.Atoi(exponent); n > maxBits || n < -maxBits {
			return nil, errRange
		}
	}
	value, ok := new(big.Rat).SetString(text)
	if !ok {
		return nil, fmt.Errorf("%q is not a number", text)
	}
	return value, nil
}

func size(x *big.Rat) int { return max(x.Num().BitLen(), x.Denom().BitLen()) }

func bounded(x *big.Rat, err error) (*big.Rat, error) {
	if err == nil && size(x) > maxBits {
		return nil, errRange
	}
	return x, err
}

func (p *parser) apply(operator rune, x, y *big.Rat) (*big.Rat, error) {
	switch operator {
	case '+':
		return x.Add(x, y), nil
	case '-':
		return x.Sub(x, y), nil
	case '*':
		return x.Mul(x, y), nil
	case '^':
		return p.power(x, y)
	}
	if y.Sign() == 0 {
		return nil, errZero
	}
	quotient := new(big.Rat).Quo(x, y)
	if operator == '/' {
		return quotient, nil
	}
	quotient.SetInt(new(big.Int).Div(quotient.Num(), quotient.Denom()))
	return x.Sub(x, y.Mul(y, quotient)), nil
}

func (p *parser) power(x, y *big.Rat) (*big.Rat, error) {
	if y.Sign() < 0 {
		if x.Sign() == 0 {
			return nil, errZero
		}
		x.Inv(x)
		y.Neg(y)
	}
	exponent, _ := y.Float64()
	if y.IsInt() && float64(size(x)-1)*exponent <= maxBits {
		exact := new(big.Rat).SetFrac(new(big.Int).Exp(x.Num(), y.Num(), nil), new(big.Int).Exp(x.Denom(), y.Num(), nil))
		if size(exact) <= maxBits {
			return exact, nil
		}
	}
	p.rounded = true
	base, _ := x.Float64()
	switch value := math.Pow(base, exponent); {
	case math.IsNaN(value):
		return nil, errors.New("a negative number has no real root")
	case math.IsInf(value, 0) || value == 0 && x.Sign() != 0:
		return nil, errRange
	default:
		return x.SetFloat64(value), nil
	}
}
