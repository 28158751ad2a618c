//! Which file `--fix` changes, where several make up one deployment.

use crate::project::Shop;

const BASE: &str = "services:\n  shop:\n    build: .\n";

#[test]
fn a_missing_grace_period_goes_in_the_base_file_of_compose() {
    let layer = "services:\n  shop:\n    restart: always\n";
    for name in ["compose.override.yaml", "compose.prod.yaml", "compose.staging.yaml"] {
        let shop = Shop::new();
        shop.write("compose.yaml", BASE);
        shop.write(name, layer);
        assert_eq!(shop.fix(), [].into());
        assert_eq!(shop.read("compose.yaml").matches("stop_grace_period: 20s").count(), 1);
        assert_eq!(shop.read(name), layer);
    }
}

#[test]
fn a_short_grace_period_in_an_override_is_raised_there_and_added_to_the_base() {
    let shop = Shop::new();
    shop.write("compose.yaml", BASE);
    shop.write("compose.override.yaml", "services:\n  shop:\n    stop_grace_period: 2s\n");
    assert_eq!(shop.fix(), [].into());
    for name in ["compose.yaml", "compose.override.yaml"] {
        assert!(shop.read(name).contains("stop_grace_period: 20s"), "{name}");
    }
}

#[test]
fn a_missing_key_goes_in_the_unit_and_not_in_its_drop_in() {
    let shop = Shop::new();
    let unit = "[Service]\nWorkingDirectory=/srv/shop\nExecStart=/srv/shop/shop\n";
    let drop_in = "[Service]\nEnvironment=IGO_ENV=production\n";
    shop.write("shop.service", unit);
    shop.write("shop.service.d/override.conf", drop_in);
    assert_eq!(shop.fix(), [].into());
    assert_eq!(shop.read("shop.service"), format!("{unit}Type=notify\n"));
    assert_eq!(shop.read("shop.service.d/override.conf"), drop_in);
}
