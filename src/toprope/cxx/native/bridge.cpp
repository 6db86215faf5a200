// The bridge, on Python's stable C interface. Declaring the few functions here saves users Python's development files.
#include "toprope/bridge.h"

#include <csetjmp>
#include <exception>
#include <utility>

extern "C" {
extern char _Py_NoneStruct;
int PyGILState_Ensure();
void PyGILState_Release(int), Py_IncRef(void*), Py_DecRef(void*), PyEval_RestoreThread(void*), PyErr_Clear();
void *PyGILState_GetThisThreadState(), *PyEval_SaveThread();
void *PyErr_Occurred(), *PyBool_FromLong(long), *PyFloat_FromDouble(double), *PyList_New(ptrdiff_t);
void *PyLong_FromLongLong(long long), *PyLong_FromUnsignedLongLong(unsigned long long), *PyTuple_New(ptrdiff_t);
void *PyUnicode_DecodeUTF8(const char*, ptrdiff_t, const char*), *PyObject_CallObject(void*, void*);
void *PyObject_GetAttrString(void*, const char*), *PyObject_GetItem(void*, void*);
void *PyObject_CallMethod(void*, const char*, const char*, ...), *PyObject_CallFunction(void*, const char*, ...);
int PyObject_SetAttrString(void*, const char*, void*), PyTuple_SetItem(void*, ptrdiff_t, void*), Py_IsInitialized();
void PyErr_Fetch(void**, void**, void**), PyErr_NormalizeException(void**, void**, void**);
int PyException_SetTraceback(void*, void*);
unsigned long long PyLong_AsUnsignedLongLongMask(void*);
double PyFloat_AsDouble(void*);
ptrdiff_t PyObject_Size(void*);
}

namespace toprope {

static void* bridge;  // the module bridge.py
static thread_local std::jmp_buf* entry;  // the innermost call from Python

// Python would otherwise forget a thread of the program's own, and its thread-local values, after each call.
struct Visit {
    int state = PyGILState_Ensure();
    void* thread = PyEval_SaveThread();
    ~Visit() { PyEval_RestoreThread(thread), PyGILState_Release(state); }
};

struct Python {
    // Runs `step` under the interpreter's lock, and leaves for the innermost entry if it raised.
    template <typename Step> static auto run(Step step)
    {
        if (!PyGILState_GetThisThreadState()) static thread_local Visit visit;
        int state = PyGILState_Ensure();
        std::jmp_buf* outer = std::exchange(entry, nullptr);  // no jump may cross Python's frames
        auto result = step();
        entry = outer;
        bool failed = PyErr_Occurred();
        if (failed && !entry) {  // a static initialiser, or a thread of the program's own
            void *type, *error, *trace;
            PyErr_Fetch(&type, &error, &trace);
            PyErr_NormalizeException(&type, &error, &trace);
            if (trace) PyException_SetTraceback(error, trace);
            Py_DecRef(PyObject_CallMethod(bridge, "strand", "(N)", error));
        }
        PyGILState_Release(state);
        if (failed && entry) std::longjmp(*entry, 1);
        return result;
    }
    template <typename Step> static Result own(Step step)
    {
        Result result{Object()};
        result.object_ = run(step);
        if (result.object_ == &_Py_NoneStruct) result.object_ = nullptr;
        return result;
    }
    static void* borrow(const Object& object) { return object.object_ ? object.object_ : &_Py_NoneStruct; }
    static void* share(const Object& object) { return Py_IncRef(borrow(object)), borrow(object); }
    static void count(void (*change)(void*), void* object)
    {
        if (!object || !Py_IsInitialized()) return;  // static objects outlive the interpreter
        int state = PyGILState_Ensure();
        change(object);
        PyGILState_Release(state);
    }
};

#define SELF Python::borrow(*this)
#define OWN(expression) Python::own([&] { return expression; })
#define RUN(expression) Python::run([&] { return expression; })

Object::Object(const Object& other) : object_(other.object_) { Python::count(Py_IncRef, object_); }
Object::~Object() { Python::count(Py_DecRef, object_); }
Object& Object::operator=(const Object& other)
{
    Python::count(Py_IncRef, other.object_);
    Python::count(Py_DecRef, object_);
    object_ = other.object_;
    return *this;
}

Object Object::boolean(bool value) { return OWN(PyBool_FromLong(value)); }
Object Object::integer(int64_t value) { return OWN(PyLong_FromLongLong(value)); }
Object Object::natural(uint64_t value) { return OWN(PyLong_FromUnsignedLongLong(value)); }
Object Object::real(double value) { return OWN(PyFloat_FromDouble(value)); }
Object Object::text(const char* data, size_t size) { return OWN(PyUnicode_DecodeUTF8(data, size, "replace")); }
Object Object::list() { return OWN(PyList_New(0)); }
Object Object::function(Object (*body)(void*, const Object&), void* data)
{
    return OWN(PyObject_CallMethod(bridge, "Callback", "KK", body, data));
}

int64_t Object::to_integer() const { return object_ ? RUN(PyLong_AsUnsignedLongLongMask(SELF)) : 0; }
double Object::to_real() const { return RUN(PyFloat_AsDouble(SELF)); }
const char* Object::to_text() const { return OWN(PyObject_CallMethod(bridge, "c_string", "(O)", SELF)).as<char*>(); }
void* Object::to_handle() const { return OWN(PyObject_CallMethod(bridge, "handle", "(O)", SELF)).as<void*>(); }

Result Object::get(const char* attribute) const { return OWN(PyObject_GetAttrString(SELF, attribute)); }
void Object::set(const char* attribute, const Object& value) const
{
    RUN(PyObject_SetAttrString(SELF, attribute, Python::borrow(value)));
}
Result Object::item(const Object& key) const { return OWN(PyObject_GetItem(SELF, Python::borrow(key))); }
size_t Object::length() const { return RUN(PyObject_Size(SELF)); }
Result Object::apply(std::initializer_list<Object> arguments) const
{
    return Python::own([&] {
        void* tuple = PyTuple_New(arguments.size());
        for (const Object& argument : arguments)
            PyTuple_SetItem(tuple, &argument - arguments.begin(), Python::share(argument));
        void* result = PyObject_CallObject(SELF, tuple);
        Py_DecRef(tuple);
        return result;
    });
}

Result find(const char* path) { return OWN(PyObject_CallMethod(bridge, "find", "s", path)); }
void forward(const char* header, int index, const void* caller, std::initializer_list<Address> values)
{
    OWN(PyObject_CallMethod(bridge, "forward", "siKK", header, index, caller, values.begin()));
}

extern "C" void toprope_connect(void* module) { bridge = module; }

// Python's way in. It holds the interpreter's lock, and gets the result or null with the exception set.
extern "C" void* toprope_enter(Object (*body)(void*, const Object&), void* data, void* arguments)
{
    std::jmp_buf here, *outer = entry;
    void* volatile result = nullptr;
    void* thread = PyEval_SaveThread();
    entry = &here;
    if (!setjmp(here)) {
        auto raise = [](const char* what) { OWN(PyObject_CallMethod(bridge, "raise_uncaught", "y", what)); };
        try {
            Object returned = body(data, OWN((Py_IncRef(arguments), arguments)));
            result = RUN(Python::share(returned));
        } catch (const std::exception& error) {
            raise(error.what());
        } catch (...) {
            raise("not a std::exception");
        }
    }
    entry = outer;
    PyEval_RestoreThread(thread);
    return result;
}

}  // namespace toprope
