import pytest

from sa.oops.method_names import MethodName
from sa.why.finding import Finding
from sa.why.ranking import by_counts, grouped


def finding(class_name, kind="megamorphic", **more):
    method = MethodName(class_name, "run", "()V", 8)
    return Finding(kind, "The call of A.b is megamorphic: so.", ("fact",), "", method, **more)


@pytest.mark.parametrize(
    ("mains", "own", "library"),
    [
        (["com.acme.shop.Main"], "com.acme.db.Pool", "com.other.Pool"),
        (["org.apache.spark.deploy.Submit"], "org.apache.spark.sql.Row", "org.apache.hadoop.Path"),
        (["shop.Main"], "shop.db.Pool", "shopping.Pool"),
        (["Main"], "Helper", "org.h2.Driver"),
        (["org.boot.loader.JarLauncher", "io.acme.App"], "io.acme.Cart", "org.boot.Bean"),
    ],
)
def test_the_main_classs_packages_come_before_libraries(mains, own, library):
    jdk = finding("java.util.HashMap", "too_large", is_jdk=True)
    found = by_counts([jdk, finding(library, "too_large"), finding(own)], mains)
    assert [each.method.class_name for each in found] == [own, library, "java.util.HashMap"]


def test_a_methods_sites_are_grouped():
    sites = [finding("A", line=line, share=share) for line, share in ((7, 0.25), (9, 0.125))]
    other_kind, other_method = finding("A", "deoptimized"), finding("B")
    merged, *rest = grouped([sites[0], other_kind, sites[1], other_method])
    assert (merged.line, merged.share, rest) == (7, 0.375, [other_kind, other_method])
    assert merged.evidence == ("fact", "also at line 9, with 12.5%: the call of A.b is megamorphic")
