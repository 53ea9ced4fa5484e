// The chips that rcc compiles for. build/chips.rs turns this file into the tables of mod.rs, which
// documents every field. A new chip of a known family is one `def` at the end.

//===----------------------------------------------------------------------===//
// Multiply steps
//===----------------------------------------------------------------------===//

class Variant;
def Wmma : Variant;
def Mfma : Variant;
def Dot : Variant;
def Fma : Variant;

def I8 : Variant;
def I32 : Variant;
def I64 : Variant;
def F16 : Variant;
def Bf16 : Variant;
def F32 : Variant;
def F64 : Variant;

// An 8-bit float, with its name and its number in AMD's instructions.
class Float8<string word, int number> : Variant {
  string spelling = word;
  int format = number;
}
def F8E4M3FN : Float8<"fp8", 0>;
def F8E5M2 : Float8<"bf8", 1>;
def F8E4M3FNUZ : Float8<"fp8", 0>;
def F8E5M2FNUZ : Float8<"bf8", 1>;

def Any : Variant;
def BothSigned : Variant;
def BothUnsigned : Variant;

class MultiplyStep<string mnemonic, Variant on, Variant in_type, int side, int depth, int cost, Variant takes> {
  Variant unit = on;
  Variant operand = in_type;
  Variant second_operand = in_type;
  Variant accumulator = !cond(!eq(in_type, I8) : I32, !eq(in_type, F16) : F32, !eq(in_type, Bf16) : F32,
                              true : in_type);
  Variant signs = takes;
  int m = side;
  int n = side;
  int k = depth;
  int cycles = cost;
  int operand_elements = depth;
  int row_run = 1;
  int at_once = 1;
  int transposed_depth = 0;
  string intrinsic = "";
  list<int> settings = [];
  string name = mnemonic # "_" # !tolower(!cast<string>(accumulator)) # "_"
              # !if(!eq(side, 1), "", side # "x" # side # "x" # depth # "_")
              # !if(!eq(takes, BothUnsigned), "u8", !tolower(!cast<string>(in_type)));
}

// Cycles and layouts are from AMD's matrix instruction calculator. gfx950's cycles follow from its peak rates.

// Both halves of the wave hold the whole operand, and the result's rows alternate between them.
class Rdna3Wmma<Variant type> : MultiplyStep<"wmma", Wmma, type, 16, 16, 32, Any>;

class Rdna4Wmma<Variant type, int cost> : MultiplyStep<"wmma", Wmma, type, 16, 16, cost, Any> {
  let operand_elements = 8;
  let row_run = 8;
}

class CdnaMfma<Variant type, int side, int depth, int cost, int transposing>
    : MultiplyStep<"mfma", Mfma, type, side, depth, cost, !if(!eq(type, I8), BothSigned, Any)> {
  let operand_elements = !div(!mul(side, depth), 64);
  let row_run = 4;
  let transposed_depth = transposing;
}

// The 16x16 and the 32x32 MFMA of one type. The larger takes half the depth, in twice the time.
class CdnaMfmas<Variant type, int depth, int cost, int transposing = 0> {
  list<MultiplyStep> steps = [CdnaMfma<type, 16, depth, cost, transposing>,
                              CdnaMfma<type, 32, !div(depth, 2), !mul(cost, 2), transposing>];
}

// The name ends with the formats of both operands, as in `wmma_f32_16x16x16_fp8_bf8`.
class Float8Step<string mnemonic, Variant on, Float8 a, Float8 b, int depth, int cost>
    : MultiplyStep<mnemonic, on, a, 16, depth, cost, Any> {
  let second_operand = b;
  let accumulator = F32;
  let name = mnemonic # "_f32_16x16x" # depth # "_" # a.spelling # "_" # b.spelling;
  let intrinsic = "llvm.amdgcn." # mnemonic # ".f32.16x16x" # depth # "." # a.spelling # "." # b.spelling;
}

class Rdna4Float8<Float8 a, Float8 b> : Float8Step<"wmma", Wmma, a, b, 16, 8> {
  let operand_elements = 8;
  let row_run = 8;
}

class Cdna3Float8<Float8 a, Float8 b> : Float8Step<"mfma", Mfma, a, b, 32, 16> {
  let operand_elements = 8;
  let row_run = 4;
  let settings = [0, 0, 0];
}

// Only this shape reaches the chip's full rate. With both scales 0, LLVM picks the unscaled instruction.
class Cdna4Float8<Float8 a, Float8 b> : Float8Step<"mfma", Mfma, a, b, 128, 32> {
  let operand_elements = 32;
  let row_run = 4;
  let intrinsic = "llvm.amdgcn.mfma.scale.f32.16x16x128.f8f6f4";
  let settings = [a.format, b.format, 0, 0, 0, 0];
}

// The pairs of operands in the Open Compute Project's formats, and in CDNA3's own.
defvar ocp = [[F8E4M3FN, F8E4M3FN], [F8E4M3FN, F8E5M2], [F8E5M2, F8E4M3FN], [F8E5M2, F8E5M2]];
defvar fnuz = [[F8E4M3FNUZ, F8E4M3FNUZ], [F8E4M3FNUZ, F8E5M2FNUZ], [F8E5M2FNUZ, F8E4M3FNUZ], [F8E5M2FNUZ, F8E5M2FNUZ]];

class PackedDot<string callee, Variant type, int depth, int cost, Variant takes = Any>
    : MultiplyStep<"dot" # depth, Dot, type, 1, depth, cost, takes> {
  let intrinsic = "llvm.amdgcn." # callee;
}

class Bf16Dot<int cost> : PackedDot<"fdot2.f32.bf16", Bf16, 2, cost>;

class ScalarFma<Variant type, int cost, int packed = 1> : MultiplyStep<"fma", Fma, type, 1, 1, cost, Any> {
  let at_once = packed;
}

// The steps that every chip has. `issue` is the cycles of a full-rate instruction. A 32-bit integer multiply
// takes four times that, and a 64-bit one needs three such multiplies.
class VectorSteps<int issue, int f64_cycles, int packed_f32 = 1> {
  list<MultiplyStep> steps = [
    PackedDot<"fdot2", F16, 2, issue>,
    PackedDot<"sdot4", I8, 4, issue, BothSigned>,
    PackedDot<"udot4", I8, 4, issue, BothUnsigned>,
    ScalarFma<F32, issue, packed_f32>,
    ScalarFma<F64, f64_cycles>,
    ScalarFma<I32, !mul(issue, 4)>,
    ScalarFma<I64, !mul(issue, 12)>,
  ];
}

//===----------------------------------------------------------------------===//
// Families
//===----------------------------------------------------------------------===//

include "costs.td"

def VopdParity : Variant;
def VopdAfterDpp : Variant;
def WideStore : Variant;
def PackedFmaOpSel : Variant;
def Shortcut : Variant;

// The size, clock and bandwidth are those of the chip's first product. They steer the choice of a
// schedule and never affect results, so a system-on-chip's figures are only typical.
class Chip<int compute_units, int mhz, int gb_per_s, int l2_kib, list<string> names> {
  list<string> products = names;
  string family;
  list<int> wave_sizes;
  int lds_bytes = 65536;
  int cores = compute_units;
  int simds_per_core = 4;
  int lds_bytes_per_core;
  int vgprs_per_simd;
  int max_vgprs = 256;
  int max_waves_per_simd;
  int fma_lanes_per_cycle;
  int clock_mhz = mhz;
  int dram_gb_per_s = gb_per_s;
  int cache_kib = l2_kib;
  int dies = 1;
  list<int> wide_read_quads = [0, 1, 2, 3, 4, 5, 6, 7];
  bit rounds_to_bf16 = false;
  list<Variant> hazards = [];
  list<MultiplyStep> multiply_steps;
  Costs costs;
}

// As measured on an MI300X for the AMDGPU Kernel Optimization Guide in nod-ai/amd-shark-ai.
defvar gcn_quads = [0, 5, 1, 4, 2, 7, 3, 6];

class Vega20 {
  string family = "Vega 20";
  list<int> wave_sizes = [64];
  int lds_bytes_per_core = 65536;
  int vgprs_per_simd = 256;
  int max_waves_per_simd = 10;
  int fma_lanes_per_cycle = 16;
  list<int> wide_read_quads = gcn_quads;
  list<Variant> hazards = [Shortcut];
  list<MultiplyStep> multiply_steps = VectorSteps<4, 8>.steps;
  Costs costs = Vega20Costs;
}

class Cdna<string generation, Costs fitted, int packed_f32, list<MultiplyStep> own_steps> {
  string family = generation;
  list<int> wave_sizes = [64];
  int lds_bytes_per_core = 65536;
  int vgprs_per_simd = 512;
  int max_vgprs = 512; // Half of them are accumulation registers.
  int max_waves_per_simd = 8;
  int fma_lanes_per_cycle = !mul(16, packed_f32);
  list<int> wide_read_quads = gcn_quads;
  list<Variant> hazards = [Shortcut];
  list<MultiplyStep> multiply_steps = CdnaMfmas<F32, 4, 32>.steps # own_steps # VectorSteps<4, 4, packed_f32>.steps;
  Costs costs = fitted;
}

class Cdna2 : Cdna<"CDNA2", Cdna2Costs, 2,
                   CdnaMfmas<F16, 16, 32>.steps # CdnaMfmas<Bf16, 16, 32>.steps # CdnaMfmas<I8, 16, 32>.steps>;
class Cdna3 : Cdna<"CDNA3", Cdna3Costs, 2,
                   CdnaMfmas<F16, 16, 16>.steps # CdnaMfmas<Bf16, 16, 16>.steps # CdnaMfmas<I8, 32, 16>.steps
                   # !foreach(pair, fnuz, !cast<MultiplyStep>(Cdna3Float8<pair[0], pair[1]>))> {
  int dies = 8;
  let hazards = [Shortcut, WideStore];
}
// Its packed FMAs go unused, because of their hazard.
class Cdna4 : Cdna<"CDNA4", Cdna3Costs, 1,
                   CdnaMfmas<F16, 32, 16, 4>.steps # CdnaMfmas<Bf16, 32, 16, 4>.steps # CdnaMfmas<I8, 64, 16>.steps
                   # !foreach(pair, ocp, !cast<MultiplyStep>(Cdna4Float8<pair[0], pair[1]>)) # [Bf16Dot<4>]> {
  int lds_bytes = 163840;
  bit rounds_to_bf16 = true;
  let lds_bytes_per_core = 163840;
  int dies = 8;
  let hazards = [Shortcut, WideStore, PackedFmaOpSel];
}

class Rdna<string generation, Costs fitted, int vgprs, int fma_lanes, list<MultiplyStep> steps> {
  string family = generation;
  list<int> wave_sizes = [32, 64];
  int lds_bytes_per_core = 65536;
  int simds_per_core = 2;
  int vgprs_per_simd = vgprs;
  int max_waves_per_simd = 16;
  int fma_lanes_per_cycle = fma_lanes; // 64 with dual issue or wave64.
  list<MultiplyStep> multiply_steps = steps;
  Costs costs = fitted;
}

class Rdna2 : Rdna<"RDNA2", Rdna2Costs, 1024, 32, VectorSteps<1, 16>.steps>;
class Rdna3<int vgprs>
    : Rdna<"RDNA3", Rdna3Costs, vgprs, 64,
           [Rdna3Wmma<F16>, Rdna3Wmma<Bf16>, Rdna3Wmma<I8>, Bf16Dot<1>] # VectorSteps<1, 32>.steps> {
  list<Variant> hazards = [VopdParity, VopdAfterDpp];
}
class Rdna35<int vgprs> : Rdna3<vgprs> {
  let family = "RDNA3.5";
}
class Rdna4
    : Rdna<"RDNA4", Rdna4Costs, 1536, 64,
           [Rdna4Wmma<F16, 16>, Rdna4Wmma<Bf16, 16>, Rdna4Wmma<I8, 8>]
           # !foreach(pair, ocp, !cast<MultiplyStep>(Rdna4Float8<pair[0], pair[1]>))
           # [Bf16Dot<1>] # VectorSteps<1, 32>.steps>;

//===----------------------------------------------------------------------===//
// Chips: compute units, MHz, GB/s, KiB of L2, products, and the family
//===----------------------------------------------------------------------===//

def gfx906  : Chip< 60, 1725, 1024,  4096, ["mi50", "mi60", "radeonvii"]>, Vega20;
def gfx90a  : Chip<104, 1700, 1638,  8192, ["mi210", "mi250", "mi250x"]>, Cdna2;
def gfx942  : Chip<304, 2100, 5300, 32768, ["mi300x", "mi300a", "mi308x", "mi325x"]>, Cdna3;
def gfx950  : Chip<256, 2400, 8000, 32768, ["mi355x", "mi350x"]>, Cdna4;

def gfx1030 : Chip< 80, 2250,  512,  4096, ["rx6900xt", "rx6950xt", "rx6800xt", "rx6800", "w6800", "v620"]>, Rdna2;
def gfx1031 : Chip< 40, 2581,  384,  3072, ["rx6700xt", "rx6750xt", "rx6700"]>, Rdna2;
def gfx1032 : Chip< 32, 2589,  256,  2048, ["rx6600xt", "rx6650xt", "rx6600", "w6600"]>, Rdna2;
def gfx1033 : Chip<  8, 1600,   88,  1024, ["steamdeck"]>, Rdna2;
def gfx1034 : Chip< 16, 2815,  144,  1024, ["rx6500xt", "rx6400"]>, Rdna2;
def gfx1035 : Chip< 12, 2200,   77,  2048, ["680m", "660m"]>, Rdna2;
def gfx1036 : Chip<  2, 2200,   83,   256, ["raphael"]>, Rdna2;

def gfx1100 : Chip< 96, 2500,  960,  6144, ["rx7900xtx", "rx7900xt", "rx7900gre", "w7900", "w7800"]>, Rdna3<1536>;
def gfx1101 : Chip< 60, 2430,  624,  4096, ["rx7800xt", "rx7700xt", "w7700", "v710"]>, Rdna3<1536>;
def gfx1102 : Chip< 32, 2655,  288,  2048, ["rx7600", "rx7600xt", "w7600", "w7500"]>, Rdna3<1024>;
def gfx1103 : Chip< 12, 2700,   90,  2048, ["780m", "760m", "740m"]>, Rdna3<1024>;
def gfx1150 : Chip< 16, 2900,  120,  2048, ["890m", "880m"]>, Rdna35<1024>;
def gfx1151 : Chip< 40, 2900,  256,  2048, ["8060s", "8050s"]>, Rdna35<1536>;
def gfx1152 : Chip<  8, 3000,  120,  1024, ["860m", "840m"]>, Rdna35<1024>;
def gfx1153 : Chip<  2, 2800,  120,   256, ["820m"]>, Rdna35<1024>;

def gfx1200 : Chip< 32, 3130,  320,  4096, ["rx9060xt", "rx9060"]>, Rdna4;
def gfx1201 : Chip< 64, 2970,  640,  8192, ["rx9070xt", "rx9070", "r9700"]>, Rdna4;
