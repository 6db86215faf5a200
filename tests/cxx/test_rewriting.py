import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toprope.cxx.rewriting import rewrite

GLOBAL = "__attribute__((toprope_global))"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("k<<<8, 0, s>>>(x, f(y));", "k(x, f(y)), ::toprope::launch(8, 0, s);"),
        ("k<A<B<int>>><<<n >> 1>>>();", "k<A<B<int>>>(), ::toprope::launch(n >> 1);"),
        ("k<<<size<A<B<int>>>(), s>>>(x);", "k(x), ::toprope::launch(size<A<B<int>>>(), s);"),
        ("k<<<1>>>(\")\", '(');", "k(\")\", '('), ::toprope::launch(1);"),
    ],
)
def test_a_launch_follows_its_call(source, expected):
    assert rewrite(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        'puts("k<<<1>>>(x)");',
        'auto text = R"end(\nk<<<1>>>(x);\n)end";',
        "friend Out& operator<<<>(Out&, const Box<T>&);",
        '# 1 "odd<<<1>>>(name).h"\n',
        "k<<<1, 0;",
        f"{GLOBAL} void declared(int* x);",
    ],
)
def test_other_text_stays(source):
    assert rewrite(source) == source


def test_a_kernel_hands_over_its_named_parameters():
    rewritten = rewrite(
        f"{GLOBAL} void k(const float* __restrict x, unsigned int, Box<int, 2> box = {{}}, T... rest) {{}}"
    )
    assert rewritten.endswith(', {{"x", x}, {"box", box}, {"rest", rest}...}); }')


WORDS = f"""template < int N > {GLOBAL} void k ( int * x , int y ) {{ a ; }}
    void f ( ) {{ k < 1 > <<< 2 , 0 , s >>> ( p , q ) ; z ; }}"""


@settings(derandomize=True, max_examples=50)
@given(st.data())
def test_lines_stay_where_they_were(data):
    gaps = st.sampled_from([" ", "\n", "\n\n  ", '\n# 7 "file.asc"\n'])
    source = "".join(word + data.draw(gaps) for word in WORDS.split())

    def lines(text):
        return [text.count("\n", 0, re.search(rf"\b{name}\b\s*[;,)#]", text).start()) for name in "apqz"]

    rewritten = rewrite(source)
    assert "<<<" not in rewritten
    assert 'enter("k"' in rewritten
    assert lines(rewritten) == lines(source)
