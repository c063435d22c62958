//! IEEE 754 decimal128.

use crate::text::Output;

const EXPONENT_BIAS: i32 = 6176;

pub enum Decimal {
    Finite(Finite),
    /// NaN or an infinity.
    Special(f64),
}

#[derive(Clone, Copy)]
pub struct Finite {
    pub negative: bool,
    pub coefficient: u128,
    pub exponent: i32,
}

impl Decimal {
    pub fn read(bytes: [u8; 16]) -> Self {
        let bits = u128::from_le_bytes(bytes);
        let negative = bits >> 127 == 1;
        let (exponent, coefficient) = match (bits >> 122) & 0x1F {
            0x1F => return Self::Special(f64::NAN),
            0x1E if negative => return Self::Special(f64::NEG_INFINITY),
            0x1E => return Self::Special(f64::INFINITY),
            0x18.. => (bits >> 111, 0),
            _ => (bits >> 113, bits & ((1 << 113) - 1)),
        };
        Self::Finite(Finite {
            negative,
            // By the standard, more than 34 digits mean zero.
            coefficient: if coefficient < 10u128.pow(34) { coefficient } else { 0 },
            exponent: (exponent & 0x3FFF) as i32 - EXPONENT_BIAS,
        })
    }
}

impl Finite {
    pub fn without_trailing_zeros(mut self) -> Self {
        if self.coefficient == 0 {
            self.exponent = 0;
        }
        while self.coefficient != 0 && self.coefficient.is_multiple_of(10) {
            self.coefficient /= 10;
            self.exponent += 1;
        }
        self
    }

    /// The int64 of exactly this value, which must have no trailing zeros.
    pub fn as_integer(self) -> Option<i64> {
        let scale = 10i128.checked_pow(self.exponent.try_into().ok()?)?;
        let size = scale.checked_mul(self.coefficient.try_into().ok()?)?;
        (if self.negative { -size } else { size }).try_into().ok()
    }

    /// The double of exactly this value, which must not be zero.
    pub fn as_double(self) -> Option<f64> {
        // Ten is two times five, and the twos go to the double's exponent: the rest must fit 53 bits.
        let odd = self.coefficient.checked_shr(self.coefficient.trailing_zeros())?;
        let fives = 5u128.checked_pow(self.exponent.unsigned_abs())?;
        let significand = match self.exponent {
            0.. => odd.checked_mul(fives)?,
            _ if odd.is_multiple_of(fives) => odd / fives,
            _ => return None,
        };
        if significand >= 1 << 53 {
            return None;
        }
        let size: f64 = format!("{}e{}", self.coefficient, self.exponent).parse().ok()?;
        Some(if self.negative { -size } else { size })
    }

    /// The standard's scientific string, which keeps trailing zeros.
    pub fn write(self, out: &mut Output) {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.coefficient);
        let before_point = digits.len() as i32 + self.exponent;
        if self.negative {
            out.put("-");
        }
        if self.exponent > 0 || before_point < -5 {
            out.pointed(digits, 1);
            out.put(&format!("E{:+}", before_point - 1));
        } else if before_point > 0 {
            out.pointed(digits, before_point as usize);
        } else {
            out.put(&"0.00000"[..2 + before_point.unsigned_abs() as usize]);
            out.put(digits);
        }
    }
}
