//! Tensors written on the command line.

use rcc_cli::tensor::{Printed, Spec, compare};
use rcc_runtime::{ElementType, Sign, Tensor};

fn parse(text: &str) -> Result<Tensor, String> {
    Spec::parse(text.as_ref()).and_then(Spec::into_tensor).map_err(|error| format!("{error:#}"))
}

fn print(tensor: &Tensor) -> String {
    Printed { tensor, sign: Sign::Signed, limit: 12 }.to_string()
}

#[test]
fn spellings() {
    let cases = [
        ("f32=1.5", "f32=1.5"),
        ("3xf16=1.1", "3xf16=1.09961 1.09961 1.09961"),
        ("2x2xi32=[[1, 2], [3, 4]]", "2x2xi32=[1 2][3 4]"),
        ("2x1x2xindex=1\t2\r\n3 4", "2x1x2xi64=[[1 2]][[3 4]]"),
        ("2xui8=255 -128", "2xi8=-1 -128"),
        ("2xi1=true 0", "2xi1=1 0"),
        ("4xbf16=nan -inf 1e30 -0", "4xbf16=NaN -inf 1.00026e30 -0"),
        ("3xi4=-8 7 15", "3xi4=-8 7 -1"),
        ("i48=-140737488355328", "i48=-140737488355328"),
        ("4xf8E4M3FN=0.3 464 nan -0", "4xf8E4M3FN=0.3125 448 NaN -0"),
        ("2xf8E5M2=-inf 1e-9", "2xf8E5M2=-inf 0"),
        ("0x3xf64=", "0x3xf64="),
        ("13xi16=7", "13xi16=7 7 7 7 7 7 7 7 7 7 7 7..."),
    ];
    for (text, printed) in cases {
        assert_eq!(print(&parse(text).unwrap()), printed);
    }
}

#[test]
fn mistakes() {
    let cases = [
        ("x.npy", "or a file such as @x.npy"),
        ("?x3xf32=1", "is not a type"),
        ("2xf32=*x.npy", "so it takes none"),
        ("3xf32=1 2", "needs 3 values, or one for all, but has 2"),
        ("2xi32=1.5", "\"1.5\" is not an integer"),
        ("i8=256", "256 does not fit in i8"),
        ("i1=2", "2 does not fit in i1"),
        ("i4=16", "16 does not fit in i4"),
        ("f8E4M3FN=465", "465 is outside the range of f8E4M3FN"),
        ("f8E5M2FNUZ=inf", "inf is outside the range of f8E5M2FNUZ"),
        ("f4E2M1FN=nan", "nan is outside the range of f4E2M1FN"),
        ("f16=70000", "70000 is too large for f16"),
        ("4294967296x4294967296xf32=0", "too large to address"),
        ("1000000000x1000000000xf32=1", "the host has no room"),
        ("2xf32=@/missing.bin", "cannot read /missing.bin"),
    ];
    for (text, words) in cases {
        let error = parse(text).unwrap_err();
        assert!(error.contains(words), "{text}: {error}");
    }
}

#[test]
fn comparison_is_exact_for_integers_and_strict_about_nan_and_infinity() {
    let matches =
        |got, expected| compare(&parse(got).unwrap(), &parse(expected).unwrap(), Sign::Signed, None).is_ok();
    assert!(matches("4xf32=1000.05 0.00005 nan inf", "4xf32=1000 0 nan inf"));
    assert!(matches("bf16=1.5", "f32=1.5"));
    for expected in ["f32=1.001", "f32=nan", "f32=inf", "1xf32=1", "f64=1"] {
        assert!(!matches("f32=1", expected) && !matches(expected, "f32=1"), "{expected}");
    }
    assert!(!matches("i64=9007199254740993", "i64=9007199254740992"));
}

/// Six digits are enough to tell any two 16-bit floats apart.
#[test]
fn what_is_printed_reads_back() {
    let mut rng = fastrand::Rng::with_seed(11);
    let is_printed_exactly = |it: &ElementType| !it.is_float() || it.bits() <= 16;
    let elements: Vec<_> = ElementType::ALL.into_iter().filter(is_printed_exactly).collect();
    for _ in 0..2000 {
        let element = rng.choice(&elements).copied().unwrap();
        let shape: Vec<_> = (0..rng.usize(..4)).map(|_| rng.usize(..3)).collect();
        let bytes = (0..shape.iter().product::<usize>() * element.bytes()).map(|_| rng.u8(..)).collect();
        let tensor = Tensor::new(element, shape, bytes).unwrap();
        compare(&parse(&print(&tensor)).unwrap(), &tensor, Sign::Signed, Some(0.0)).unwrap();
    }
}

#[test]
fn random_text_is_refused_or_gives_a_tensor_of_its_type() {
    let words =
        ["0", "2", "x", "x", "f16", "i8", "index", "=", "=", " ", "-", "1", ".", "e", "[", "é", "nan"];
    let mut rng = fastrand::Rng::with_seed(5);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let text: String = (0..rng.usize(..7)).map(|_| rng.choice(words).unwrap()).collect();
        if let Ok(spec) = Spec::parse(text.as_ref()) {
            let ty = spec.ty().clone();
            assert_eq!(*spec.into_tensor().unwrap().ty(), ty);
            accepted += 1;
        }
    }
    assert!(accepted > 10, "{accepted}");
}
