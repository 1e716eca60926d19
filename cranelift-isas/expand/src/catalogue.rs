//! Which expansions each operation has, and the code that builds each.

use crate::expander::Site;
use crate::{Expander, arithmetic, bits, compare, float};
use ccgen_ir::Op::{self, *};
use ccgen_ir::{FloatCond, Value};
use ccgen_tables::Expansion::{self, *};

/// The expansions to price for an operation. Of two that cost the same, the first is chosen.
pub(crate) fn candidates(op: Op) -> impl Iterator<Item = Expansion> {
    let own: &[Expansion] = match op {
        Iadd => &[SumByDifference],
        Isub => &[DifferenceBySum],
        Band | Bor => &[DeMorgan, LogicBySum, LogicByXor],
        Bxor => &[ComplementByDifference, XorByDifference, XorByMasking],
        Umulhi => &[HighProductByHalves, HighProductByOtherSign],
        Smulhi => &[HighProductByOtherSign],
        Urem | Srem => &[RemainderByQuotient],
        Sdiv => &[QuotientByUnsigned],
        Udiv => &[QuotientBySigned],
        Smin | Smax | Umin | Umax => &[ExtremeBySelect],
        Iabs => &[MagnitudeBySign, MagnitudeBySelect],
        Uextend | Sextend | Ireduce => &[ResizeByShifts, ResizeByMask, ResizeByBias],
        Ishl => &[
            ShiftByDoubling,
            ShiftInTwoSteps,
            ShiftByScaling,
            ShiftByRotation,
            ShiftBySwap,
            ShiftBitByBit,
        ],
        Ushr => &[
            ShiftInTwoSteps,
            ShiftByScaling,
            ShiftByRotation,
            ShiftByArithmetic,
            ShiftBySwap,
            ShiftThenArithmetic,
            SignBySelect,
            ShiftBitByBit,
        ],
        Sshr => &[ShiftInTwoSteps, ShiftByLogical, ShiftBySwap, SignBySelect, ShiftBitByBit],
        Rotl | Rotr => &[RotationReversed, RotationByShifts, ShiftInTwoSteps, ShiftBySwap],
        Popcnt => &[PopulationByProduct, PopulationByShifts],
        Clz => &[CountReversed, LeadingBySmearing],
        Ctz => &[CountReversed, TrailingByLeading, TrailingByPopulation],
        Cls => &[SignsByLeading],
        Bswap => &[BytesBySwaps, BytesOneByOne],
        Bitrev => &[BitsBySwaps],
        Brif => &[
            InverseBranch,
            BranchOnValue,
            BranchOnInverseValue,
            EqualityByXor,
            EqualityByDifference,
            ZeroByOrder,
            OtherSignedness,
            CompareBySignBit,
        ],
        Icmp(_) => &[
            InverseValue,
            EqualityByXor,
            EqualityByDifference,
            ZeroByOrder,
            OtherSignedness,
            CompareBySignBit,
            SignAsValue,
            CompareBySelect,
        ],
        Fcmp(_) => &[InverseValue, CompareBySelect, FloatCompareByPair],
        Fneg | Fabs => &[SignByMask],
        Fadd | Fsub => &[FloatSumByNegation],
        Fmin | Fmax => &[FloatExtremeBySelect],
        FcvtToSintSat | FcvtToUintSat => &[ConversionByMasking, ConversionByClamping],
        _ => &[],
    };
    own.iter().copied().chain([Widen])
}

/// Whether the back end has a helper function for an operation.
pub(crate) fn has_helper(op: Op) -> bool {
    use FloatCond as F;
    match op {
        Imul | Udiv | Sdiv | Urem | Srem | Fcmp(F::Eq | F::Lt | F::Le | F::One | F::Ord) => true,
        Fneg | Fabs | Fcmp(_) => false,
        _ => op.reads_floats() || op.gives_float(),
    }
}

/// Builds an expansion of the operation at a site.
pub(crate) fn build(expansion: Expansion, e: &mut Expander, s: Site) -> Value {
    match expansion {
        HelperCall => e.helper_call(s),
        Widen => arithmetic::widen(e, s),
        SumByDifference => arithmetic::sum_by_difference(e, s),
        DifferenceBySum => arithmetic::difference_by_sum(e, s),
        DeMorgan => arithmetic::de_morgan(e, s),
        LogicBySum => arithmetic::logic_by_sum(e, s),
        LogicByXor => arithmetic::logic_by_xor(e, s),
        ComplementByDifference => arithmetic::complement_by_difference(e, s),
        XorByDifference => arithmetic::xor_by_difference(e, s),
        XorByMasking => arithmetic::xor_by_masking(e, s),
        HighProductByHalves => arithmetic::high_product_by_halves(e, s),
        HighProductByOtherSign => arithmetic::high_product_by_other_sign(e, s),
        RemainderByQuotient => arithmetic::remainder_by_quotient(e, s),
        QuotientByUnsigned => arithmetic::quotient_by_unsigned(e, s),
        QuotientBySigned => arithmetic::quotient_by_signed(e, s),
        ExtremeBySelect => arithmetic::extreme_by_select(e, s),
        MagnitudeBySign => arithmetic::magnitude_by_sign(e, s),
        MagnitudeBySelect => arithmetic::magnitude_by_select(e, s),
        ResizeByShifts => arithmetic::resize_by_shifts(e, s),
        ResizeByMask => arithmetic::resize_by_mask(e, s),
        ResizeByBias => arithmetic::resize_by_bias(e, s),
        ShiftByDoubling => bits::shift_by_doubling(e, s),
        ShiftInTwoSteps => bits::shift_in_two_steps(e, s),
        ShiftByScaling => bits::shift_by_scaling(e, s),
        ShiftByRotation => bits::shift_by_rotation(e, s),
        ShiftByArithmetic => bits::shift_by_arithmetic(e, s),
        ShiftByLogical => bits::shift_by_logical(e, s),
        ShiftBySwap => bits::shift_by_swap(e, s),
        ShiftThenArithmetic => bits::shift_then_arithmetic(e, s),
        SignBySelect => bits::sign_by_select(e, s),
        ShiftBitByBit => bits::shift_bit_by_bit(e, s),
        RotationReversed => bits::rotation_reversed(e, s),
        RotationByShifts => bits::rotation_by_shifts(e, s),
        PopulationByProduct => bits::population(e, s, true),
        PopulationByShifts => bits::population(e, s, false),
        CountReversed => bits::count_reversed(e, s),
        LeadingBySmearing => bits::leading_by_smearing(e, s),
        TrailingByLeading => bits::trailing(e, s, Clz),
        TrailingByPopulation => bits::trailing(e, s, Popcnt),
        SignsByLeading => bits::signs_by_leading(e, s),
        BytesBySwaps => bits::bytes_by_swaps(e, s),
        BytesOneByOne => bits::bytes_one_by_one(e, s),
        BitsBySwaps => bits::bits_by_swaps(e, s),
        InverseBranch => compare::inverse_branch(e, s),
        BranchOnValue => compare::on_value(e, s, false),
        BranchOnInverseValue => compare::on_value(e, s, true),
        InverseValue => compare::inverse_value(e, s),
        EqualityByXor => compare::equality_by(e, s, Bxor),
        EqualityByDifference => compare::equality_by(e, s, Isub),
        ZeroByOrder => compare::zero_by_order(e, s),
        OtherSignedness => compare::other_signedness(e, s),
        CompareBySignBit => compare::by_sign_bit(e, s),
        SignAsValue => compare::sign_as_value(e, s),
        CompareBySelect => compare::by_select(e, s),
        SignByMask => float::sign_by_mask(e, s),
        FloatSumByNegation => float::sum_by_negation(e, s),
        FloatExtremeBySelect => float::extreme_by_select(e, s),
        ConversionByClamping => float::conversion_by_clamping(e, s),
        ConversionByMasking => float::conversion_by_masking(e, s),
        FloatCompareByPair => float::compare_by_pair(e, s),
    }
}
