//! `--fix` on random deployments: it leaves sound files byte for byte, and mends a short grace period.

use fastrand::Rng;

use crate::project::Shop;

/// Files in which the app listens on a random port, and the manager waits for `grace` seconds.
fn files(random: &mut Rng, timeout: u32, grace: u32) -> [(&'static str, String); 4] {
    let port = random.u16(1024..);
    let mut one_of = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
    let templates = [
        (
            "compose.yaml",
            one_of(&[
                "services:\n  shop:\n    build: .\n    stop_grace_period: GRACEs # für später\n    environment: [PORT=NUMBER, IGO_SHUTDOWN__TIMEOUT=LIMITs]\n    ports: ['80:NUMBER']\n",
                "x: &x {stop_grace_period: \"GRACEs\", image: shop}\nservices:\n  web:\n    <<: *x\n    environment:\n      PORT: ${PORT:-NUMBER}\n      IGO_SHUTDOWN__TIMEOUT: LIMITs\n    ports: [{target: NUMBER}, '1:1/udp']\n",
            ]),
        ),
        (
            "ops/app.yaml",
            format!(
                "apiVersion: v1\nkind: Pod\nmetadata: {{labels: {{app: ü}}}}\nspec:\n  terminationGracePeriodSeconds: GRACE\n  containers:\n  - name: app\n    image: shop\n    env: [{{name: PORT, value: 'NUMBER'}}, {{name: IGO_SHUTDOWN__TIMEOUT, value: LIMITs}}]\n    ports: [{{name: {name}, containerPort: NUMBER}}]\n    readinessProbe: {{httpGet: {{path: /health/ready, port: NUMBER}}, periodSeconds: 60}}\n  - {{name: login, image: login, args: ['localhost:NUMBER'], ports: [{{name: front, containerPort: 81}}]}}\n---\napiVersion: v1\nkind: Service\nspec: {{selector: {{app: ü}}, ports: [{{port: 80, targetPort: {target}}}]}}\n",
                name = one_of(&["http", "web"]),
                target = one_of(&["NUMBER", "front", "81"]),
            ),
        ),
        (
            "shop.service",
            format!(
                "[Service]\nType=notify\nWorkingDirectory=/srv/shop\nExecStart=/srv/shop/shop\nEnvironment=IGO_ENV=production \\\n  IGO_SHUTDOWN__TIMEOUT=LIMITs\n{}\n",
                one_of(&["TimeoutStopSec=GRACE", "TimeoutStopSec=1\nTimeoutSec = GRACEs"])
            ),
        ),
        (
            "ecosystem.config.js",
            format!(
                "const usual = {{ wait_ready: true, {} }};\nmodule.exports = {{ apps: [{{ ...usual, script: 'shop', env: {{ IGO_ENV: 'production', IGO_SHUTDOWN__TIMEOUT: 'LIMITs' }} }}] }};\n",
                one_of(&[
                    "kill_timeout: GRACE000",
                    "'kill_timeout': GRACE * 1000 /* kill_timeout: 1 */"
                ])
            ),
        ),
    ];
    templates.map(|(name, text)| {
        let text = text.replace("NUMBER", &port.to_string()).replace("LIMIT", &timeout.to_string());
        let text = text.replace("GRACE", &grace.to_string());
        (name, if random.bool() { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text })
    })
}

#[test]
fn fix_changes_a_file_once_if_its_grace_period_is_short_and_never_otherwise() {
    let shop = Shop::new();
    let mut random = Rng::with_seed(11);
    for _ in 0..25 {
        // The delay and the margin are 5 s each.
        let timeout = random.u32(1..100);
        let needed = timeout + 10;
        let grace = random.u32(1..2 * needed);
        let written = files(&mut random, timeout, grace);
        for (name, text) in &written {
            shop.write(name, text);
        }

        assert_eq!(shop.fix(), [].into(), "{written:#?}");
        let fixed = written.each_ref().map(|(name, _)| shop.read(name));
        for ((name, before), after) in written.iter().zip(&fixed) {
            assert_eq!(before == after, grace >= needed, "{name}: {before}\n{after}");
        }
        shop.fix();
        assert_eq!(written.map(|(name, _)| shop.read(name)), fixed);
    }
}
