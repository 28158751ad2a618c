// cargo build --release && pm2 start ecosystem.config.js
module.exports = {
  apps: [
    {
      name: "{{project-name}}",
      script: "{{target}}/release/{{project-name}}",
      interpreter: "none",
      cwd: __dirname,
      // delay + timeout + 5 s, from the production settings. pm2's own default is 1.6 s.
      kill_timeout: {{kill_ms}},
      // Signal only the app's process, so that its subprocesses can finish their work.
      treekill: false,
      // Wait longer after each failed start, and never give up: the database may be down for a while.
      exp_backoff_restart_delay: 500,
      // The app tells pm2 when it is ready.
      wait_ready: true,
      listen_timeout: 60000,
      env: { IGO_ENV: "production" },
    },
  ],
};
