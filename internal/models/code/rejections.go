package code

import (
	"reflect"
	"slices"
	"unsafe"

	"modernc.org/libc"
	engine "modernc.org/libquickjs"
	"modernc.org/quickjs"
)

// An async function that throws while nobody awaits it rejects a promise that no script can see.
// Only the engine knows of it, and package quickjs does not pass that on, so this file goes below it.

// rejection is a promise that has failed, and that nothing has handled so far.
type rejection struct {
	tls             *libc.TLS
	context         uintptr
	promise, reason engine.TJSValue
}

// unhandled has the oldest first. A process runs one script.
var unhandled []rejection

func trackRejections(vm *quickjs.VM) {
	context := uintptr(reflect.ValueOf(vm).Elem().FieldByName("cContext").Uint())
	tls := libc.NewTLS()
	defer tls.Close()
	tracker := noteRejection
	engine.XJS_SetHostPromiseRejectionTracker(tls, engine.XJS_GetRuntime(tls, context), *(*uintptr)(unsafe.Pointer(&tracker)), 0)
}

// noteRejection is called when a promise fails with no handler, and again if it gets one later.
func noteRejection(tls *libc.TLS, context uintptr, promise, reason engine.TJSValue, handled int32, _ uintptr) {
	if handled == 0 {
		promise, reason = engine.XDupValue(tls, context, promise), engine.XDupValue(tls, context, reason)
		unhandled = append(unhandled, rejection{tls, context, promise, reason})
		return
	}
	same := func(r rejection) bool { return engine.XJS_StrictEq(tls, context, r.promise, promise) != 0 }
	if i := slices.IndexFunc(unhandled, same); i >= 0 {
		engine.XFreeValue(tls, context, unhandled[i].promise)
		engine.XFreeValue(tls, context, unhandled[i].reason)
		unhandled = slices.Delete(unhandled, i, i+1)
	}
}

// throwUnhandled fails the script with the first rejection that nothing has handled, if there is one.
func throwUnhandled(vm *quickjs.VM) error {
	if len(unhandled) == 0 {
		return nil
	}
	r := unhandled[0]
	name, err := libc.CString("__reason")
	if err != nil {
		return err
	}
	engine.XJS_SetPropertyStr(r.tls, r.context, engine.XJS_GetGlobalObject(r.tls, r.context), name, r.reason)
	_, err = vm.Eval("__throw(__reason)", quickjs.EvalGlobal)
	return err
}
