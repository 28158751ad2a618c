//! `--fix` on random deployments: it leaves sound files byte for byte, and mends a short grace period.

use fastrand::Rng;

use crate::doctor_cases::{bare_project, findings};

/// Files in which the app listens on a random port, and the manager waits for `grace` seconds.
fn files(random: &mut Rng, timeout: u32, grace: u32) -> [(&'static str, String); 4] {
    let port = random.u16(1024..);
    let mut one_of = |choices: &[&str]| choices[random.usize(..choices.len())].to_owned();
    let templates = [
        (
            "compose.yaml",
            one_of(&[
                "services:\n  shop:\n    build: .\n    stop_grace_period: GRACEs # für später\n    environment: [PORT=NUMBER, IGO_SHUTDOWN__TIMEOUT=LIMITs]\n    ports: ['80:NUMBER']\n",
                "x: &x {stop_grace_period: \"GRACEs\", image: shop}\nservices:\n  web:\n    <<: *x\n    environment:\n      PORT: ${PORT:-NUMBER}\n      IGO_SHUTDOWN__TIMEOUT: LIMITs\n    ports: [{target: NUMBER}, '1:1']\n",
            ]),
        ),
        (
            "ops/app.yaml",
            format!(
                "apiVersion: v1\nkind: Pod\nmetadata: {{labels: {{app: ü}}}}\nspec:\n  terminationGracePeriodSeconds: GRACE\n  containers:\n  - name: app\n    image: shop\n    env: [{{name: PORT, value: 'NUMBER'}}, {{name: IGO_SHUTDOWN__TIMEOUT, value: LIMITs}}]\n    ports: [{{name: {name}, containerPort: NUMBER}}]\n    readinessProbe: {{httpGet: {{path: /health/ready, port: {asked}}}, periodSeconds: 60}}\n  - {{name: login, image: login, ports: [{{name: front, containerPort: 81}}]}}\n---\napiVersion: v1\nkind: Service\nspec: {{selector: {{app: ü}}, ports: [{{port: 80, targetPort: {target}}}]}}\n",
                name = one_of(&["http", "web"]),
                asked = one_of(&["NUMBER", "front"]),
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
fn fix_leaves_every_sound_file_as_it_is_and_mends_a_short_grace_period_once() {
    let (project, mut random) = (bare_project(), Rng::with_seed(11));
    for _ in 0..25 {
        // The delay and the margin are 5 s each.
        let timeout = random.u32(1..100);
        let (needed, grace) = (timeout + 10, random.u32(1..2 * (timeout + 10)).max(1));
        let written = files(&mut random, timeout, grace);
        written.iter().for_each(|(name, text)| project.write(name, text));

        assert_eq!(findings(&project, "--fix"), [].into(), "{written:#?}");
        let fixed = written.each_ref().map(|(name, _)| project.read(name));
        for ((name, before), after) in written.iter().zip(&fixed) {
            assert_eq!(before == after, grace >= needed, "{name}: {before}\n{after}");
        }
        findings(&project, "--fix");
        assert_eq!(written.map(|(name, _)| project.read(name)), fixed);
    }
}
