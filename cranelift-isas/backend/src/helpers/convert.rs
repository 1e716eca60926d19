//! Floats to and from integers, integral values and the other format.

use super::format::Format;
use ccgen_model::Rounding;
use cranelift_codegen::ir::Type;

pub fn from_integer(f: Format, signed: bool) {
    let c = f.code;
    let [x] = c.parameters();
    c.when(x.eq(0), || c.ret(f.constant(0)));
    let base = c.constant(f.head, (f.bias() + x.bits() - 2) << f.exponent_shift());
    let [base, x] = match signed {
        true => c.update(x.negative(), [base, x], || [base | 1 << (f.head_bits() - 1), -x]),
        false => [base, x],
    };
    let shift = x.leading_zeros().to(f.head);
    let base = base - (shift << f.exponent_shift());
    let [significand, rest] = f.split(x << shift);
    if x.bits() <= f.fraction {
        c.ret(base.top(f.ty) + significand);
    } else {
        f.return_rounded(base, significand, rest);
    }
}

pub fn to_integer(f: Format, ty: Type, signed: bool) {
    let c = f.code;
    let [a] = c.parameters();
    let zero = c.constant(ty, 0);
    let (negative, exponent) = (a.top(f.head).negative(), f.exponent(a));
    let power = exponent - f.bias();
    c.when(if signed { power.negative() } else { power.negative() | negative }, || c.ret(zero));
    c.rarely(power.ge(zero.bits() - i128::from(signed)), || {
        c.when(f.is_nan(a), || c.ret(zero));
        let greatest = if signed { i128::MAX >> (128 - zero.bits()) } else { -1 };
        if signed {
            c.when(negative, || c.ret(zero.like(!greatest)));
        }
        c.ret(zero.like(greatest));
    });
    let magnitude = (a << f.headroom() | f.sign_bit()).top(ty) >> !power;
    if signed {
        c.when(negative, || c.ret(-magnitude));
    }
    c.ret(magnitude);
}

pub fn round(f: Format, direction: Rounding) {
    let c = f.code;
    let [a] = c.parameters();
    let power = f.exponent(a) - f.bias();
    c.when(power.negative(), || {
        let sign = f.sign(a);
        let away = match direction {
            Rounding::TowardZero => None,
            Rounding::Down => Some(a.gt(f.sign_bit())),
            Rounding::Up => Some(a.signed_gt(0)),
            Rounding::NearestEven => Some(f.magnitude(a).gt((f.bias() - 1) << f.fraction)),
        };
        if let Some(away) = away {
            c.when(away, || c.ret(f.signed(sign, f.bias() << f.fraction)));
        }
        c.ret(f.signed(sign, 0));
    });
    c.rarely(power.ge(f.fraction), || {
        f.propagate_nans(&[a]);
        c.ret(a);
    });
    let part = f.constant(f.hidden() - 1) >> power;
    let raised = match direction {
        Rounding::TowardZero => a,
        Rounding::Down => a + (part & a.sign_mask()),
        Rounding::Up => a + (part & !a.sign_mask()),
        // Between 1 and 2 the bit tested is the exponent's last, which is set as 1 is odd.
        Rounding::NearestEven => a + (part >> 1) + (a & (part + 1)).ne(0).to(f.ty),
    };
    c.ret(raised & !part);
}

pub fn reformat<'c>(from: Format<'c>, to: Format<'c>) {
    let c = from.code;
    let [a] = c.parameters();
    let sign = from.sign(a).top(to.head);
    let [(exponent, significand)] = from.unpack([a], || {
        c.when(from.is_zero(a), || c.ret(to.signed(sign, 0)));
        c.when(from.is_infinite(a), || c.ret(to.signed(sign, to.infinity())));
        c.when(from.is_nan(a), || {
            let payload = (a << from.headroom()).top(to.ty) >> to.headroom();
            c.ret(sign.top(to.ty) | payload | to.default_nan());
        });
    });
    if to.bits > from.bits {
        let field = (exponent + (to.bias() - from.bias() - 1)).to(to.head);
        let base = sign | field << to.exponent_shift();
        c.ret(base.top(to.ty) + (significand.to(to.ty) << (to.fraction - from.fraction)));
    } else {
        let extra = from.fraction - to.fraction;
        let rest = significand.to(to.head) << (to.head_bits() - extra);
        let exponent = exponent.to(to.head) + (to.bias() - from.bias());
        to.return_packed(sign, exponent, [(significand >> extra).to(to.ty), rest]);
    }
}
