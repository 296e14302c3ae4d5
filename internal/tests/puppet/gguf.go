package puppet

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
)

// The types of a value in a GGUF file.
const (
	typeUint32  uint32 = 4
	typeInt32   uint32 = 5
	typeFloat32 uint32 = 6
	typeBool    uint32 = 7
	typeString  uint32 = 8
	typeArray   uint32 = 9
)

type tensor struct {
	name  string
	shape []uint64
	data  []float32
}

func matrix(name string, rows int) tensor {
	return tensor{name, []uint64{width, uint64(rows)}, make([]float32, rows*width)}
}

func (t tensor) set(row, column int, weight float32) { t.data[row*width+column] = weight }

func encodeGGUF(metadata map[string]any, tensors []tensor) []byte {
	const version, float32Tensor, alignment = uint32(3), uint32(0), 32
	var head, data file
	head.put([]byte("GGUF"), version, uint64(len(tensors)), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		head.put(key)
		head.putTyped(metadata[key])
	}
	for _, t := range tensors {
		head.put(t.name+".weight", uint32(len(t.shape)), t.shape, float32Tensor, uint64(data.Len()))
		data.put(t.data)
	}
	head.put(make([]byte, -head.Len()&(alignment-1)), data.Bytes())
	return head.Bytes()
}

type file struct{ bytes.Buffer }

func (f *file) put(values ...any) {
	for _, value := range values {
		if s, ok := value.(string); ok {
			f.put(uint64(len(s)), []byte(s))
		} else if err := binary.Write(f, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (f *file) putTyped(value any) {
	switch v := value.(type) {
	case int:
		f.put(typeUint32, uint32(v))
	case float32:
		f.put(typeFloat32, v)
	case bool:
		f.put(typeBool, v)
	case string:
		f.put(typeString, v)
	case []int32:
		f.put(typeArray, typeInt32, uint64(len(v)), v)
	case []float32:
		f.put(typeArray, typeFloat32, uint64(len(v)), v)
	case []string:
		f.put(typeArray, typeString, uint64(len(v)))
		for _, s := range v {
			f.put(s)
		}
	}
}
