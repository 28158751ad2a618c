//! Parameters that know their SQL type, so that a statement need not be prepared.

use std::time::SystemTime;

use tokio_postgres::types::{ToSql, Type};

pub(crate) trait Param: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

/// A parameter that is not an array.
pub(crate) trait Scalar {
    const TYPE: Type;
    const ARRAY: Type;
}

macro_rules! scalars {
    ($($rust:ty => $sql:ident, $array:ident;)*) => {$(
        impl Scalar for $rust {
            const TYPE: Type = Type::$sql;
            const ARRAY: Type = Type::$array;
        }
    )*};
}

scalars! {
    bool => BOOL, BOOL_ARRAY;
    i16 => INT2, INT2_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    f64 => FLOAT8, FLOAT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    SystemTime => TIMESTAMPTZ, TIMESTAMPTZ_ARRAY;
}

impl<T: Scalar> Scalar for Option<T> {
    const TYPE: Type = T::TYPE;
    const ARRAY: Type = T::ARRAY;
}

impl<T: Scalar + ToSql + Sync> Param for T {
    fn sql_type(&self) -> Type {
        T::TYPE
    }
}

impl<T: Scalar + ToSql + Sync> Param for Vec<T> {
    fn sql_type(&self) -> Type {
        T::ARRAY
    }
}

impl<T: Scalar + ToSql + Sync> Param for &[T] {
    fn sql_type(&self) -> Type {
        T::ARRAY
    }
}

impl<T: Scalar + ToSql + Sync> Param for Option<Vec<T>> {
    fn sql_type(&self) -> Type {
        T::ARRAY
    }
}
